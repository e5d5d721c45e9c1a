#include "viewer/run/exit_status.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "viewer/run/signal_relay.h"
#include "viewer/run/signals.h"

namespace gputrace::viewer {
namespace {

using Clock = std::chrono::steady_clock;

constinit int kept_status = 0;
constinit Clock::time_point ended;

void unblock(int signal, sighandler_t action) {
  std::signal(signal, action);
  set_blocked(SIG_UNBLOCK, signal);
}

void on_crash(int /*signal*/) { exit_with_kept_status(); }

// The signal that ended the program may reach us after it, and must not also end its report.
void on_request_to_quit(int /*signal*/) {
  if (Clock::now() - ended > SignalRelay::kLongestHold) exit_with_kept_status();
}

}  // namespace

void exit_like_child(int wait_status) {
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // Our core would replace the program's.
  unblock(signal, SIG_DFL);
  kill(getpid(), signal);
  _exit(128 + signal);  // A container's first process cannot die of its own signal.
}

void keep_exit_status(int wait_status) {
  kept_status = wait_status;
  ended = Clock::now();
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    std::signal(signal, SIG_IGN);  // Drops one that is pending, which was meant for the program.
    unblock(signal, on_crash);
  }
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (std::signal(signal, SIG_IGN) != SIG_IGN) unblock(signal, on_request_to_quit);
  }
}

void exit_with_kept_status() { exit_like_child(kept_status); }

}  // namespace gputrace::viewer
