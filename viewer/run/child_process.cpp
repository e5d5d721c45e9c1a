#include "viewer/run/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <system_error>

namespace gputrace::viewer {

ChildProcess::ChildProcess(std::vector<std::string> command, int stderr_descriptor) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM})
    sigaddset(&awaited_, signal);
  sigprocmask(SIG_BLOCK, &awaited_, &original_mask_);
  // Were it ignored, the child's status would be thrown away.
  const sighandler_t original_action = std::signal(SIGCHLD, SIG_DFL);

  // The pipe closes unwritten if the exec succeeds.
  std::array<int, 2> failure{};
  pid_ = pipe2(failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (pid_ < 0) throw std::system_error(errno, std::generic_category());
  if (pid_ == 0) {
    std::signal(SIGCHLD, original_action);
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    dup2(stderr_descriptor, STDERR_FILENO);
    execvp(words.front(), words.data());
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 0 : 1);
  }
  close(failure[1]);
  int error = 0;
  const bool failed = read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (failed) throw std::system_error(error, std::generic_category());
}

int ChildProcess::wait() {
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&awaited_, &info);
    // The terminal has sent its signals to the child already.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != pid_)
      kill(pid_, signal);
  }
  // The Ctrl-C that ended the program must not also end its report.
  const timespec no_wait{};
  while (sigtimedwait(&awaited_, nullptr, &no_wait) > 0) {
  }
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  return status;
}

int exit_like_child(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  std::fflush(nullptr);
  prctl(PR_SET_DUMPABLE, 0);  // Our core would replace the program's.
  std::signal(signal, SIG_DFL);
  raise(signal);
  return 128 + signal;
}

}  // namespace gputrace::viewer
