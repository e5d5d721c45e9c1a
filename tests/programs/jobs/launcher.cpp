// Starts the ranks and stops them, as torchrun does. It never uses a GPU.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "roles.h"
#include "seconds.h"
#include "store.h"

namespace {

using Ranks = std::map<pid_t, int>;

pid_t start_rank(const Options& options, char** arguments, std::string store, int rank) {
  if (const pid_t pid = fork(); pid != 0) return pid;
  // No test should leave a hung rank or a core file behind.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  std::string number = std::to_string(rank), store_option = "--store", rank_option = "--as-rank";
  std::vector<char*> words;
  for (char** word = arguments; *word; ++word) words.push_back(*word);
  words.insert(words.end(), {store_option.data(), store.data()});
  if (options.hides_ranks) {
    words.insert(words.end(), {rank_option.data(), number.data()});
  } else {
    setenv("RANK", number.c_str(), 1);
    setenv("LOCAL_RANK", number.c_str(), 1);
    setenv("WORLD_SIZE", std::to_string(options.ranks).c_str(), 1);
  }
  words.push_back(nullptr);
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), words.data());
  _exit(127);
}

// Returns whether any ended badly.
bool reap(Ranks& ranks) {
  bool has_failed = false;
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0; ranks.erase(pid)) {
    if (status == 0) continue;
    has_failed = true;
    std::printf("job: rank %d (pid %d) failed with exitcode %d\n", ranks[pid], pid,
                WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  }
  return has_failed;
}

void stop(Ranks& ranks) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const auto& [pid, rank] : ranks) kill(pid, signal);
    for (const double end = now_seconds() + 10; !ranks.empty() && now_seconds() < end;) {
      sleep_seconds(0.005);
      reap(ranks);
    }
  }
}

}  // namespace

int run_launcher(const Options& options, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("store", 0));
  const Store& store = open_store(path);
  Ranks ranks;
  for (int rank = 0; rank < options.ranks; ++rank) {
    const pid_t pid = start_rank(options, arguments, path, rank);
    if (pid < 0) throw std::system_error(errno, std::generic_category(), "fork");
    ranks[pid] = rank;
  }

  const double limit = options.limit_seconds > 0 ? options.limit_seconds : HUGE_VAL;
  bool awaits_fault = options.fault != Fault::kNone && options.fault != Fault::kSlow;
  double deadline = awaits_fault ? HUGE_VAL : now_seconds() + limit;
  bool has_failed = false;
  while (!ranks.empty() && (options.leaves_ranks || now_seconds() < deadline)) {
    sleep_seconds(0.005);
    if (awaits_fault && store.has_fault_happened) {
      awaits_fault = false;
      deadline = std::min(deadline, now_seconds() + limit);
      std::puts("job: the fault has happened");
    }
    if (reap(ranks)) {
      has_failed = true;
      deadline = std::min(deadline, now_seconds() + options.grace_seconds);
    }
  }
  const int status = has_failed ? 1 : ranks.empty() ? 0 : 124;
  stop(ranks);
  return status;
}
