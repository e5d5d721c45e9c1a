#pragma once

#include <chrono>
#include <csignal>
#include <deque>

#include "viewer/run/witness.h"

namespace gputrace::viewer {

// Passes on each signal that reached us and not the program, so that it gets every one once.
//
// A signal does not say whom else it was sent to, but a witness beside the program shows it. For a
// process group that is exact. A sender that goes through a job pid by pid may not have reached the
// witness yet, so a signal is held for a moment, and for as long as its sender keeps running.
class SignalRelay {
 public:
  static constexpr std::chrono::milliseconds kShortestHold{25};
  static constexpr std::chrono::milliseconds kLongestHold{250};

  // Every signal must be blocked.
  SignalRelay(pid_t program, std::string_view program_word);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  // Waits until a signal arrives or may be due, and passes on what is due.
  void step();
  // The program has stopped with this signal. Returns when the job goes on.
  void follow_stop(int signal);
  // The program has ended.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Held {
    siginfo_t info;
    Clock::time_point since;
    bool is_for_group = false;
  };

  struct Copy : Witness::Sighting {
    Clock::time_point since;
  };

  [[nodiscard]] pid_t group_in_place_of_ours() const;
  void collect();
  bool drop_held(int signal);
  bool mark_for_group(int signal);
  void pass_on(const Held& held);

  pid_t program_;
  Witness inside_;
  Witness outside_;
  int signals_;
  std::deque<Held> held_;
  // What a witness got and we have not, or not yet.
  std::vector<Copy> delivered_;
  std::vector<Copy> sent_to_group_;
  bool stopped_in_foreground_ = false;
};

}  // namespace gputrace::viewer
