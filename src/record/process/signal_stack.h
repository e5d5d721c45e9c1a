#pragma once

#include <csignal>
#include <cstddef>

namespace gputrace::record {

// Where the crash handler runs when a thread has overflowed its own stack. Zeroed memory is a valid
// one that is not mapped yet.
class SignalStack {
 public:
  // Gives it to this thread, unless the thread has one.
  void offer();
  // False if the thread is running on it.
  [[nodiscard]] bool withdraw() const;

  [[nodiscard]] bool is(const stack_t& stack) const {
    return begin_ != nullptr && stack.ss_sp == begin_;
  }

 private:
  void* begin_ = nullptr;
};

bool running_on_signal_stack();

}  // namespace gputrace::record
