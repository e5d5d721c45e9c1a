#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <vector>

namespace gputrace::viewer {

// A child that inherits our descriptors and signal settings. Signals sent to us are forwarded to
// it.
class ChildProcess {
 public:
  // Throws std::system_error if it cannot be started.
  explicit ChildProcess(std::vector<std::string> command, int stderr_descriptor = STDERR_FILENO);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns the wait status.
  int wait();

 private:
  pid_t pid_ = 0;
  sigset_t awaited_{};
  sigset_t original_mask_{};
};

// Returns the exit status; or, if the child died of a signal, dies of the same one.
int exit_like_child(int wait_status);

}  // namespace gputrace::viewer
