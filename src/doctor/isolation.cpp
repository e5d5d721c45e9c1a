#include "doctor/isolation.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <sstream>
#include <thread>

#include "read/ending.h"

namespace gputrace::doctor {
namespace {

using Clock = std::chrono::steady_clock;

// Shared memory and not a pipe, which a driver could close, fill, or hand to a daemon.
struct Mailbox {
  std::atomic<uint32_t> size;
  std::atomic<bool> is_finished;
  std::array<char, size_t{1} << 18U>
      text;  // Keys and values, each ended by a NUL. An empty key ends an answer.

  void add(const Answer& answer) {
    std::string bytes;
    for (const auto& [key, value] : answer)
      bytes += key + '\0' + value.substr(0, value.find('\0')) + '\0';
    bytes += '\0';
    if (bytes.size() > text.size() - size) return;
    std::memcpy(&text[size], bytes.data(), bytes.size());
    size += static_cast<uint32_t>(bytes.size());
  }

  [[nodiscard]] std::vector<Answer> answers() const {
    std::istringstream words(std::string(text.data(), std::min<size_t>(size, text.size())));
    std::vector<Answer> all(1);
    for (std::string key; std::getline(words, key, '\0');) {
      if (key.empty()) {
        all.emplace_back();
      } else {
        std::getline(words, all.back()[key], '\0');
      }
    }
    all.pop_back();
    return all;
  }
};

[[noreturn]] void inquire(const Inquiry& inquiry, Mailbox& mailbox) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    dup2(nowhere, descriptor);
  try {
    inquiry([&](const Answer& answer) { mailbox.add(answer); });
  } catch (...) {
    std::abort();
  }
  mailbox.is_finished = true;
  _exit(0);
}

class Child {
 public:
  explicit Child(const Inquiry& inquiry)
      : memory_(mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                     -1, 0)),
        pid_(memory_ == MAP_FAILED ? -1 : fork()),
        error_(errno) {
    if (pid_ == 0) inquire(inquiry, mailbox());
  }

  Answers collect(Clock::time_point deadline, std::chrono::seconds limit) {
    if (pid_ < 0) return {{}, fmt::format("could not be questioned: {}", std::strerror(error_))};
    siginfo_t ending{};
    // It is left unreaped, so that its number still names its group.
    while (waitid(P_PID, static_cast<id_t>(pid_), &ending, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ending.si_pid == 0 && !mailbox().is_finished && Clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    // One that is stuck in the kernel may never die, so nothing waits for it.
    kill(-pid_, SIGKILL);
    Answers answers{mailbox().answers(), mailbox().is_finished ? "" : mishap(ending, limit)};
    munmap(memory_, sizeof(Mailbox));
    return answers;
  }

 private:
  Mailbox& mailbox() { return *static_cast<Mailbox*>(memory_); }

  static std::string mishap(const siginfo_t& ending, std::chrono::seconds limit) {
    if (ending.si_pid == 0)
      return "hung: it gave no answer within " +
             counted(static_cast<uint64_t>(limit.count()), "second");
    return ending.si_code == CLD_EXITED
               ? fmt::format("ended the process with status {}", ending.si_status)
               : "crashed with " + read::signal_name(ending.si_status);
  }

  void* memory_;
  pid_t pid_;
  int error_;
};

}  // namespace

std::vector<Answers> run_isolated(const std::vector<Inquiry>& inquiries,
                                  std::chrono::seconds limit) {
  // Were it ignored, a child's status would be thrown away.
  std::signal(SIGCHLD, SIG_DFL);
  std::vector<Child> children(inquiries.begin(), inquiries.end());
  const Clock::time_point deadline = Clock::now() + limit;
  std::vector<Answers> all;
  all.reserve(children.size());
  for (Child& child : children) all.push_back(child.collect(deadline, limit));
  return all;
}

}  // namespace gputrace::doctor
