#pragma once

#include <atomic>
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

  // Unmaps one that no thread has.
  void give_up();

 private:
  void map(size_t size_bytes);

  char* begin_ = nullptr;
  size_t size_bytes_ = 0;
};

// Set once the program has a handler with SA_ONSTACK.
constinit inline std::atomic<bool> program_wants_signal_stacks{false};

// In a forked child, the threads that had the large ones are gone.
void forget_signal_stacks();
bool running_on_signal_stack();

}  // namespace gputrace::record
