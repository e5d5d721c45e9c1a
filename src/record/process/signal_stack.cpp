#include "record/process/signal_stack.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/process/system.h"

namespace gputrace::record {
namespace {

// The program's own SA_ONSTACK handlers come here too, and may count on the room of a thread's
// stack. A few threads get that much. The others get what our handler needs, or, if the program has
// such handlers, no signal stack.
constexpr size_t kLargeBytes = sizeof(void*) == 8 ? size_t{1} << 20U : size_t{512} << 10U;
constexpr size_t kSmallBytes = size_t{48} << 10U;
constexpr int kMostLarge = 4;

constinit std::atomic<int> large_count{0};

size_t guard_bytes(size_t stack_bytes) {
  return stack_bytes == kLargeBytes ? size_t{64} << 10U : static_cast<size_t>(getpagesize());
}

stack_t current_stack() {
  stack_t current{};
  syscall(SYS_sigaltstack, nullptr, &current);
  return current;
}

}  // namespace

void SignalStack::map(size_t size_bytes) {
  give_up();
  auto* memory = static_cast<char*>(map_memory(guard_bytes(size_bytes) + size_bytes));
  if (memory == nullptr) return;
  mprotect(memory, guard_bytes(size_bytes), PROT_NONE);
  begin_ = memory + guard_bytes(size_bytes);
  size_bytes_ = size_bytes;
  if (size_bytes_ == kLargeBytes) ++large_count;
}

void SignalStack::give_up() {
  if (begin_ == nullptr) return;
  unmap_memory(begin_ - guard_bytes(size_bytes_), guard_bytes(size_bytes_) + size_bytes_);
  if (size_bytes_ == kLargeBytes) --large_count;
  *this = {};
}

void forget_signal_stacks() { large_count = 0; }

void SignalStack::offer() {
  if ((current_stack().ss_flags & SS_DISABLE) == 0) return;
  if (size_bytes_ != kLargeBytes) {
    const bool is_large = large_count < kMostLarge;
    if (!is_large && program_wants_signal_stacks) return;
    if (is_large || begin_ == nullptr) map(is_large ? kLargeBytes : kSmallBytes);
  }
  if (begin_ == nullptr) return;
  const stack_t own{begin_, 0, size_bytes_};
  syscall(SYS_sigaltstack, &own, nullptr);
}

bool SignalStack::withdraw() const {
  const stack_t none{nullptr, SS_DISABLE, 0};
  return !is(current_stack()) || syscall(SYS_sigaltstack, &none, nullptr) == 0;
}

bool running_on_signal_stack() { return (current_stack().ss_flags & SS_ONSTACK) != 0; }

}  // namespace gputrace::record
