#pragma once

#include <string>

namespace gputrace::viewer {

// Forwards a program's stderr and keeps its tail. A separate process does that, so that a daemon
// which the program leaves behind can still write after the viewer exits.
class StderrRelay {
 public:
  // Throws std::system_error.
  StderrRelay();
  StderrRelay(const StderrRelay&) = delete;
  StderrRelay& operator=(const StderrRelay&) = delete;
  ~StderrRelay();

  // To become the program's stderr.
  [[nodiscard]] int descriptor() const { return input_; }
  // Waits until all that was written so far has been forwarded, and returns the last 8 KiB.
  std::string finish();

 private:
  int input_ = -1;
  int control_ = -1;
};

}  // namespace gputrace::viewer
