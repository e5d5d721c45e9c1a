#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <vector>

namespace gputrace::viewer {

// A program that runs as if we were not there: it keeps our descriptors and signal settings, and
// gets the signals that are sent to us.
class ChildProcess {
 public:
  // Throws std::system_error if it cannot be started.
  explicit ChildProcess(std::vector<std::string> command, int its_stderr = STDERR_FILENO);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns the wait status.
  int wait();

 private:
  pid_t pid_ = 0;
  sigset_t awaited_{};
  sigset_t original_mask_{};
};

// Returns the exit status; or, if the child died of a signal, dies of the same one.
int end_as(int wait_status);

}  // namespace gputrace::viewer
