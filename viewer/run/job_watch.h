#pragma once

#include <sys/types.h>

#include <cstdint>

namespace gputrace::viewer {

// Does for `run` what a stopped or killed process cannot do for itself. Only a parent is told of a
// stop, so this looks in /proc.
class JobWatch {
 public:
  static constexpr int kIntervalMs = 40;

  JobWatch(pid_t run, pid_t program);

  void set_stopped_together(bool together) { stopped_together_ = together; }
  // If `run` was stopped alone, stops the program. If the program was continued or killed alone,
  // continues `run`.
  void look();
  // The kernel does this too, unless the program has changed its user or group.
  void kill_program() const;

 private:
  pid_t run_;
  pid_t program_;
  uint64_t program_start_time_;
  bool stopped_together_ = false;
  bool was_apart_ = false;
};

}  // namespace gputrace::viewer
