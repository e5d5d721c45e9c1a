#include "preload/endings/signal_watch.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "preload/deep/host_range.h"
#include "preload/endings/signal_death.h"
#include "record/calls/thread_log.h"
#include "record/process/next_function.h"
#include "record/process/signal_mask.h"

namespace gputrace::preload {
namespace {

using namespace record;
using Action = SignalAction;

constexpr std::array kCrashSignals = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
constexpr std::array kStopSignals = {SIGTERM, SIGINT,  SIGHUP,  SIGQUIT, SIGPIPE,
                                     SIGXCPU, SIGXFSZ, SIGALRM, SIGUSR1, SIGUSR2};

// What the program believes is installed, where ours is.
constinit std::array<Action, 32> program_actions{};

void on_signal(int signal, siginfo_t* info, void* context);

int real_sigaction(int signal, const Action* action, Action* previous) {
  return GPUTRACE_NEXT(sigaction)(signal, action, previous);
}

Action& program_action(int signal) {
  return program_actions[static_cast<size_t>(signal) % program_actions.size()];
}

// The handler goes last and in one piece, as another thread may be about to jump to it.
void remember(int signal, const Action& action) {
  Action& kept = program_action(signal);
  kept.sa_mask = action.sa_mask;
  kept.sa_flags = action.sa_flags;
  kept.sa_restorer = action.sa_restorer;
  __atomic_store_n(&kept.sa_handler, action.sa_handler, __ATOMIC_RELEASE);
}

Action recall(int signal) {
  const sighandler_t handler =
      __atomic_load_n(&program_action(signal).sa_handler, __ATOMIC_ACQUIRE);
  Action action = program_action(signal);
  action.sa_handler = handler;
  return action;
}

bool is_ours(sighandler_t handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(on_signal);
}

bool resets_itself(const Action& action) {
  return (static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0;
}

bool needs_us(int signal, const Action& action) {
  const bool is_crash = std::ranges::count(kCrashSignals, signal) != 0;
  // A container's first process ignores the signals that it has no handler for.
  const bool is_stop = std::ranges::count(kStopSignals, signal) != 0 && process_id() != 1;
  if (action.sa_handler == SIG_IGN || is_ours(action.sa_handler)) return false;
  if (action.sa_handler == SIG_DFL || resets_itself(action)) return is_crash || is_stop;
  // A SIGBUS may be ours, from a trace that was cut short.
  return signal == SIGABRT || signal == SIGBUS;
}

Action in_front_of(const Action& theirs) {
  Action ours = theirs;
  ours.sa_sigaction = on_signal;
  ours.sa_flags = (ours.sa_flags | SA_SIGINFO) & static_cast<int>(~SA_RESETHAND);
  if (theirs.sa_handler == SIG_DFL) {
    // SA_INTERRUPT does nothing, but whether it reads back depends on the kernel.
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | (theirs.sa_flags & SA_INTERRUPT);
    sigfillset(&ours.sa_mask);
    sigdelset(&ours.sa_mask, SIGBUS);  // The trace's file may have been cut short.
  }
  return ours;
}

void install_our_handler(int signal, const Action& current) {
  remember(signal, current);
  const Action ours = in_front_of(current);
  Action replaced{};
  real_sigaction(signal, &ours, &replaced);
  // Another thread got in between, and its choice stands.
  if (replaced.sa_handler != current.sa_handler) real_sigaction(signal, &replaced, nullptr);
}

// The kernel never sees `wanted`: one thread's crash handler often restores the default just as
// another thread crashes.
int install_behind_ours(int signal, const Action& wanted, Action* previous) {
  remember(signal, wanted);
  const Action ours = in_front_of(wanted);
  const int result = real_sigaction(signal, &ours, previous);
  Action stored{};
  if (real_sigaction(signal, nullptr, &stored) != 0 || !is_ours(stored.sa_handler)) return result;
  // What libc and the kernel changed in ours, they would have changed in the program's.
  Action& kept = program_action(signal);
  const int changed = stored.sa_flags ^ ours.sa_flags;
  kept.sa_flags = (wanted.sa_flags & ~changed) | (stored.sa_flags & changed);
  kept.sa_restorer = stored.sa_restorer;
  for (const int unblockable : {SIGKILL, SIGSTOP})
    if (sigismember(&stored.sa_mask, unblockable) == 0) sigdelset(&kept.sa_mask, unblockable);
  return result;
}

bool reaches_us(int signal) {
  Action current{};
  return real_sigaction(signal, nullptr, &current) == 0 && is_ours(current.sa_handler);
}

void note_signal_stack_use(const Action& action) {
  const bool is_handler = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (is_handler && !is_ours(action.sa_handler) && (action.sa_flags & SA_ONSTACK) != 0)
    program_wants_signal_stacks = true;
}

// Puts our handler in front of whatever is installed now, if that needs us.
void adopt(int signal) {
  const KeepErrno keep_errno;
  Action current{};
  if (!this_process_is_traced() || real_sigaction(signal, nullptr, &current) != 0) return;
  note_signal_stack_use(current);
  if (needs_us(signal, current)) install_our_handler(signal, current);
  if (signal == SIGSEGV || signal == SIGBUS) {
    bus_errors_are_watched = reaches_us(SIGBUS);
    faults_are_caught = reaches_us(SIGSEGV) && bus_errors_are_watched;
  }
}

// Faults that only the tracer's presence caused, and that the program must never see.
[[gnu::noinline]] bool repair_own_fault(int signal, const siginfo_t* info, void* context) {
  if ((signal != SIGSEGV && signal != SIGBUS) || info == nullptr || context == nullptr ||
      info->si_code <= 0)
    return false;
  const KeepErrno keep_errno;
  ucontext_t& interrupted = *static_cast<ucontext_t*>(context);
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  if (const uintptr_t way_out = deep::way_out_of_digest(address))
    return resume_at(interrupted, code_address(way_out)), true;
  return undo_failed_touch(interrupted) || (signal == SIGBUS && replace_lost_page(address));
}

// For a SIGBUS that the program blocks, and that only came in because the tracer was writing.
[[gnu::noinline]] void treat_as_blocked(siginfo_t* info, void* context) {
  if (info->si_code > 0) return record_and_die(SIGBUS, info, context);
  deferred_bus_signal = info->si_code == SI_TKILL ? SentTo::kThread : SentTo::kProcess;
}

// Does what the kernel would: of the threads that meet a one-shot handler, only the first gets it.
[[gnu::noinline]] sighandler_t claim_handler(int signal) {
  Action action = recall(signal);
  if (action.sa_handler == SIG_DFL || !resets_itself(action)) return action.sa_handler;
  const sighandler_t handler =
      __atomic_exchange_n(&program_action(signal).sa_handler, SIG_DFL, __ATOMIC_ACQ_REL);
  if (handler == SIG_DFL) return handler;
  action.sa_handler = SIG_DFL;
  set_action(signal, &action, nullptr);
  return handler;
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (repair_own_fault(signal, info, context)) return;
  if (signal == SIGBUS && bus_mask == BusMask::kOpenedByUs && info != nullptr && context != nullptr)
    return treat_as_blocked(info, context);
  const sighandler_t claimed = claim_handler(signal);
  if (claimed == SIG_DFL) return record_and_die(signal, info, context);
  // The kernel, too, passes all three arguments to either kind of handler.
  const auto handler =
      reinterpret_cast<decltype(&on_signal)>(reinterpret_cast<void (*)()>(claimed));
  // A jump, so that a backtrace printed by the handler has no frame of ours.
  if (signal != SIGABRT) return handler(signal, info, context);
  handler(signal, info, context);
  record_if_aborting(info, context);
}

}  // namespace

void watch_signals() {
  for (int signal = 1; signal < NSIG; ++signal) adopt(signal);
}

bool hides_death(int signal, const Action& action) {
  return (action.sa_handler == SIG_DFL || resets_itself(action)) && this_process_is_traced() &&
         needs_us(signal, action);
}

int set_action(int signal, const Action* action, Action* previous) {
  // Without us the process would be gone by now, and this could only keep it alive.
  if (is_dying()) action = nullptr;
  const Action believed = recall(signal);
  if (action != nullptr && live_epoch != nullptr) note_signal_stack_use(*action);
  const int result = action != nullptr && hides_death(signal, *action)
                         ? install_behind_ours(signal, *action, previous)
                         : real_sigaction(signal, action, previous);
  if (result != 0 || live_epoch == nullptr) return result;
  if (previous != nullptr && is_ours(previous->sa_handler)) *previous = believed;
  if (action != nullptr) adopt(signal);
  return result;
}

sighandler_t set_handler(SetHandler real, int signal, sighandler_t handler) {
  const sighandler_t believed = recall(signal).sa_handler;
  if (is_dying()) return believed;
  const sighandler_t previous = real(signal, handler);
  adopt(signal);
  return is_ours(previous) ? believed : previous;
}

void take_if_fatal(pid_t process, int signal) {
  const KeepErrno keep_errno;
  if (this_process_is_traced() && process == static_cast<pid_t>(process_id()) &&
      reaches_us(signal) && recall(signal).sa_handler == SIG_DFL && !is_blocked(signal)) {
    syscall(SYS_tgkill, process, static_cast<pid_t>(thread_id()), signal);
  }
}

}  // namespace gputrace::preload
