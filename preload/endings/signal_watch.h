#pragma once

#include <csignal>

// Deaths by signal. Our handler stands only where the signal would kill the process, or where the
// program's own handler may be followed by a death that we could not otherwise see; the program
// always sees, and gets, the handlers that it set.
namespace gputrace::preload {

using SignalAction = struct sigaction;
using SetHandler = sighandler_t (*)(int, sighandler_t);

void watch_signals();

// What sigaction does, as the program sees it.
int set_action(int signal, const SignalAction* action, SignalAction* previous);
// Calls `real`, a relative of `signal`, as the program sees it.
sighandler_t set_handler(SetHandler real, int signal, sighandler_t handler);
// True if the kernel must not hold this action even for a moment: a death would go unrecorded.
bool hides_death(int signal, const SignalAction& action);

// Without our handler a fatal signal stops every thread at once. With it, the kernel may pick
// another thread and let the sender run on; so the sender takes it first.
void take_if_fatal(pid_t process, int signal);

}  // namespace gputrace::preload
