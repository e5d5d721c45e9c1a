#include "viewer/run/child_process.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "viewer/run/descriptors.h"
#include "viewer/run/signals.h"

namespace gputrace::viewer {
namespace {

// What an exec keeps, and we must change or a fork would lose.
class Inheritance {
 public:
  Inheritance() {
    const sigset_t all = all_signals();
    sigprocmask(SIG_SETMASK, &all, &mask_);
    // Were it ignored, the child's status would be thrown away.
    child_action_ = std::signal(SIGCHLD, SIG_DFL);
    const itimerval off{};
    for (auto& [kind, timer] : timers_) setitimer(kind, &off, &timer);
  }

  void restore() const {
    for (const auto& [kind, timer] : timers_) setitimer(kind, &timer, nullptr);
    std::signal(SIGCHLD, child_action_);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_{};
  sighandler_t child_action_;
  std::array<std::pair<decltype(ITIMER_REAL), itimerval>, 3> timers_ = {
      {{ITIMER_REAL, {}}, {ITIMER_VIRTUAL, {}}, {ITIMER_PROF, {}}}};
};

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::optional<int> stderr_descriptor) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const Inheritance inheritance;

  // The child waits here for the witnesses, and answers only if its exec fails.
  std::array<int, 2> gate{};
  pid_ = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate.data()) == 0 ? fork() : -1;
  if (pid_ < 0) throw std::system_error(errno, std::generic_category());
  int error = 0;
  if (pid_ == 0) {
    close(gate[0]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (recv(gate[1], &error, 1, 0) != 1) _exit(1);
    inheritance.restore();
    if (stderr_descriptor) dup2(*stderr_descriptor, STDERR_FILENO);
    execvp(words.front(), words.data());
    error = errno;
    send(gate[1], &error, sizeof error, MSG_NOSIGNAL);
    _exit(1);
  }
  close(gate[1]);
  signals_.emplace(pid_, command.front());
  release_inherited_descriptors();
  send(gate[0], &error, 1, MSG_NOSIGNAL);
  const bool failed = recv(gate[0], &error, sizeof error, MSG_WAITALL) > 0;
  close(gate[0]);
  if (failed) {
    waitpid(pid_, nullptr, 0);
    throw std::system_error(error, std::generic_category());
  }
}

int ChildProcess::wait() {
  int status = 0;
  for (;;) {
    signals_->step();
    if (waitpid(pid_, &status, WNOHANG | WUNTRACED) == 0) continue;
    if (!WIFSTOPPED(status)) break;
    signals_->follow_stop(WSTOPSIG(status));
  }
  signals_->finish();
  signals_.reset();
  return status;
}

}  // namespace gputrace::viewer
