#pragma once

#include <string>

namespace gputrace::viewer {

// Passes on a program's stderr, and keeps its end. That is done by a process of its own, so that
// a daemon which the program leaves behind can still write once we are gone.
class StderrRelay {
 public:
  // Throws std::system_error.
  StderrRelay();
  StderrRelay(const StderrRelay&) = delete;
  StderrRelay& operator=(const StderrRelay&) = delete;
  ~StderrRelay();

  // To become the program's stderr.
  [[nodiscard]] int descriptor() const { return input_; }
  // Waits until all that was written so far has been passed on, and returns the last 8 KiB.
  std::string finish();

 private:
  int input_ = -1;
  int control_ = -1;
};

}  // namespace gputrace::viewer
