#include "record/process/signal_stack.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/process/system.h"

namespace gputrace::record {
namespace {

// The program's own SA_ONSTACK handlers come here too, and may count on the room of a thread's
// stack. Pages that are never touched cost nothing.
constexpr size_t kStackBytes = sizeof(void*) == 8 ? size_t{1} << 20U : size_t{512} << 10U;
constexpr size_t kGuardBytes = size_t{64} << 10U;

stack_t current_stack() {
  stack_t current{};
  syscall(SYS_sigaltstack, nullptr, &current);
  return current;
}

}  // namespace

void SignalStack::offer() {
  if ((current_stack().ss_flags & SS_DISABLE) == 0) return;
  if (begin_ == nullptr) {
    auto* memory = static_cast<char*>(map_memory(kGuardBytes + kStackBytes));
    if (memory == nullptr) return;
    mprotect(memory, kGuardBytes, PROT_NONE);
    begin_ = memory + kGuardBytes;
  }
  const stack_t own{begin_, 0, kStackBytes};
  syscall(SYS_sigaltstack, &own, nullptr);
}

bool SignalStack::withdraw() const {
  const stack_t none{nullptr, SS_DISABLE, 0};
  return !is(current_stack()) || syscall(SYS_sigaltstack, &none, nullptr) == 0;
}

bool running_on_signal_stack() { return (current_stack().ss_flags & SS_ONSTACK) != 0; }

}  // namespace gputrace::record
