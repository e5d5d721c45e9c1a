// libc's functions that set or send signals, or give them a stack.
#include "preload/detour.h"
#include "preload/endings/signal_watch.h"
#include "record/calls/thread_log.h"
#include "record/process/next_function.h"
#include "record/process/signal_mask.h"

namespace gputrace::preload {
namespace {

// What each relative of `signal` asks of sigaction, inside libc and so out of our reach.
enum class Style : uint8_t { kBsd, kSystemV, kSigset };

// The signals for which siginterrupt has told `signal` not to restart system calls.
constinit sigset_t interrupting{};

SignalAction action_for(Style style, int signal, sighandler_t handler) {
  const record::KeepErrno keep_errno;
  SignalAction action{};
  action.sa_handler = handler;
  if (style == Style::kSystemV)
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_NODEFER | SA_INTERRUPT);
  if (style == Style::kBsd) {
    action.sa_flags = sigismember(&interrupting, signal) == 1 ? 0 : SA_RESTART;
    sigaddset(&action.sa_mask, signal);
  }
  return action;
}

sighandler_t set_in_style(Style style, SetHandler real, int signal, sighandler_t handler) {
  const SignalAction action = action_for(style, signal, handler);
  if (handler == SIG_ERR || !hides_death(signal, action)) return set_handler(real, signal, handler);
  SignalAction previous{};
  if (set_action(signal, &action, &previous) != 0) return SIG_ERR;
  return style == Style::kSigset && record::set_blocked(SIG_UNBLOCK, signal) ? SIG_HOLD
                                                                             : previous.sa_handler;
}

}  // namespace
GPUTRACE_BEFORE(sigprocmask) {
  record::bus_mask = record::BusMask::kUnknown;
  return GPUTRACE_CONTINUE(sigprocmask);
}

GPUTRACE_BEFORE(pthread_sigmask) {
  record::bus_mask = record::BusMask::kUnknown;
  // Before glibc 2.32, a program without libpthread has only the other.
  void* next = GPUTRACE_CONTINUE(pthread_sigmask);
  return next != nullptr ? next : GPUTRACE_CONTINUE(sigprocmask);
}

}  // namespace gputrace::preload

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones.

extern "C" int sigaction(int signal, const struct sigaction* action,
                         struct sigaction* previous) noexcept {
  return gputrace::preload::set_action(signal, action, previous);
}

// Named through the assembler, since libc's headers redirect or deprecate some of them.
#define GPUTRACE_SIGNAL_HOOK(name, style)                                                      \
  extern "C" sighandler_t gputrace_##name(int signal, sighandler_t handler) asm(#name);        \
  extern "C" sighandler_t gputrace_##name(int signal, sighandler_t handler) {                  \
    using namespace gputrace::preload;                                                         \
    return set_in_style(Style::style, GPUTRACE_NEXT_AS(sighandler_t(int, sighandler_t), name), \
                        signal, handler);                                                      \
  }
GPUTRACE_SIGNAL_HOOK(signal, kBsd)
GPUTRACE_SIGNAL_HOOK(bsd_signal, kBsd)
GPUTRACE_SIGNAL_HOOK(sysv_signal, kSystemV)
GPUTRACE_SIGNAL_HOOK(__sysv_signal, kSystemV)
GPUTRACE_SIGNAL_HOOK(sigset, kSigset)

extern "C" int gputrace_siginterrupt(int signal, int interrupts) asm("siginterrupt");
extern "C" int gputrace_siginterrupt(int signal, int interrupts) {
  using namespace gputrace::preload;
  SignalAction action{};
  const int result = GPUTRACE_NEXT_AS(int(int, int), siginterrupt)(signal, interrupts);
  if (result != 0 || set_action(signal, nullptr, &action) != 0) return result;
  (interrupts != 0 ? sigaddset : sigdelset)(&interrupting, signal);
  // libc has changed only the action that the kernel has, which may be ours.
  action.sa_flags = interrupts != 0 ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
  return set_action(signal, &action, nullptr);
}

extern "C" int kill(pid_t process, int signal) noexcept {
  gputrace::preload::take_if_fatal(process, signal);
  return GPUTRACE_NEXT(kill)(process, signal);
}

extern "C" int sigaltstack(const stack_t* stack, stack_t* previous) noexcept {
  using namespace gputrace::record;
  const int result = GPUTRACE_NEXT(sigaltstack)(stack, previous);
  if (result != 0 || own_log == nullptr) return result;
  if (previous != nullptr && own_log->signal_stack.is(*previous))
    *previous = {nullptr, SS_DISABLE, 0};
  // Libraries put back what they found, and what they found was none.
  const KeepErrno keep_errno;
  if (stack != nullptr) own_log->signal_stack.offer();
  return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
