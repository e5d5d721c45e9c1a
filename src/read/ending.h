#pragma once

#include "read/run.h"

namespace gputrace::read {

// How a process stopped.
struct Ending {
  enum class Kind { kUnknown, kExit, kSignal, kAssertion, kRunning };

  Kind kind = Kind::kUnknown;
  const Process* process = nullptr;
  int status = 0;
  int signal = 0;
  bool replaced_by_exec = false;
  uint64_t time_ns = 0;  // Zero if unknown; now, for a running process.
  uint32_t thread = 0;   // Zero if unknown, or if that thread never made a call.
  // The assertion's text and place, the signal's address and sender, or an exception: for a running
  // process, its latest.
  Value details;
  Value stack;

  [[nodiscard]] bool is_bad() const {
    return kind == Kind::kSignal || kind == Kind::kAssertion ||
           (kind == Kind::kExit && status != 0);
  }
  // The process brought it about itself, unlike a kill or a Ctrl-C.
  [[nodiscard]] bool is_own_doing() const;
  // It chose to stop: an exit with an error, an assertion or an abort.
  [[nodiscard]] bool gave_up() const;
  // A crash, an assertion or an abort.
  [[nodiscard]] bool crashed() const { return signal != 0 && is_own_doing(); }
};

// `process` may be a launcher, for the ending of the program that it started.
Ending ending_of(const Run& run, const Process& process);

// False for a zombie, a reused pid, or a process of another host or boot.
bool is_running(const Process& process);

std::string signal_name(int signal);

}  // namespace gputrace::read
