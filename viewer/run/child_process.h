#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "viewer/run/signal_relay.h"

namespace gputrace::viewer {

// The program, as a child that inherits all that it would by an exec. To our caller we stand in for
// it: it gets our signals and dies with us, and we stop when it does. Every signal stays blocked
// from here on.
class ChildProcess {
 public:
  // The command must be the end of our own. Throws std::system_error if it cannot be started.
  ChildProcess(std::vector<std::string> command, std::optional<int> stderr_descriptor);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns the wait status.
  int wait();

 private:
  pid_t pid_ = 0;
  std::optional<SignalRelay> signals_;
};

}  // namespace gputrace::viewer
