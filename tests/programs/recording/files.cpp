// What programs do to their descriptors, and what systems do to the trace's file.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <iterator>
#include <string>
#include <thread>

#include "scenario.h"

namespace {

constexpr int kNoSeccomp = 77;
#if defined(SYS_mmap2)
constexpr unsigned kMapCall = SYS_mmap2;
#else
constexpr unsigned kMapCall = SYS_mmap;
#endif

// Several megabytes of trace, with wild pointers among them to be probed.
int many_calls() {
  int changes = 0;
  for (int call = 0; call < 150'000; ++call) {
    errno = EDOM;
    if (call % 1000 == 0) clCreateKernel(nullptr, reinterpret_cast<char*>(0x10), nullptr);
    changes += tagged_call(1) != CL_SUCCESS || errno != EDOM;
  }
  tagged_call(2);
  return changes;
}

int count_entries(const char* folder) {
  int count = 0;
  DIR* entries = opendir(folder);
  while (const dirent* entry = readdir(entries)) count += entry->d_name[0] != '.';
  closedir(entries);
  return count;
}

void for_each_trace_file(void (*act)(const char*)) {
  glob_t found{};
  glob("trace/*", 0, nullptr, &found);
  for (size_t index = 0; index < found.gl_pathc; ++index) act(found.gl_pathv[index]);
  globfree(&found);
}

void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  setrlimit(resource, &limit);
}

// For this thread alone.
bool filter_system_calls(const sock_fprog& filter) {
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace

SCENARIO(many_calls) { return many_calls(); }

SCENARIO(count_resources) {
  if (arguments[0] != nullptr) many_calls();
  printf("%d descriptors, %d threads\n", count_entries("/proc/self/fd"),
         count_entries("/proc/self/task"));
  return 0;
}

// Exits with the number of its files that were read, written or closed behind its back.
SCENARIO(reuse_descriptors) {
  constexpr int kCount = 32;
  open_gpu();
  for (int descriptor = 0; descriptor < 1024; ++descriptor) close(descriptor);
  for (int descriptor = 0; descriptor < kCount; ++descriptor) {
    const std::string name = "file" + std::to_string(descriptor);
    if (open(name.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600) != descriptor) return 100;
    if (pwrite(descriptor, "mine", 4, 0) != 4) return 101;
  }
  if (arguments[0] != nullptr) for_each_trace_file([](const char* path) { unlink(path); });
  int touched = many_calls();
  for (int descriptor = 0; descriptor < kCount; ++descriptor) {
    touched += lseek(descriptor, 0, SEEK_CUR) != 0 || lseek(descriptor, 0, SEEK_END) != 4;
  }
  return touched;
}

// The trace's file is then opened as descriptor 2, at the moment that there is a warning to give.
SCENARIO(limit_with_stderr_closed) {
  open_gpu();
  close(STDERR_FILENO);
  set_limit(RLIMIT_FSIZE, 600'000);
  return many_calls();
}

SCENARIO(no_descriptors_left) {
  open_gpu();
  set_limit(RLIMIT_NOFILE, 3);
  return many_calls();
}

SCENARIO(file_size_limit) {
  set_limit(RLIMIT_FSIZE, static_cast<rlim_t>(atoi(arguments[0])));
  return many_calls();
}

SCENARIO(trace_is_deleted) {
  open_gpu();
  for_each_trace_file([](const char* path) { unlink(path); });
  rmdir("trace");
  return many_calls();
}

// A store to the mapping is then a SIGBUS, as it is when a network file system loses the file.
SCENARIO(trace_is_emptied) {
  open_gpu();
  for_each_trace_file([](const char* path) { close(open(path, O_WRONLY | O_TRUNC)); });
  if (arguments[0] != nullptr) abort();
  return many_calls();
}

// Argument: "handler" for a SIGBUS handler of its own, or "mask" to block every signal. Either must
// still work as the program meant it to.
SCENARIO(trace_is_emptied_under) {
  static volatile sig_atomic_t handled = 0;
  sigset_t signals;
  sigfillset(&signals);
  open_gpu();
  signal(SIGBUS, [](int) { handled = handled + 1; });
  if (std::string(arguments[0]) == "mask") pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  raise(SIGBUS);
  for_each_trace_file([](const char* path) { close(open(path, O_WRONLY | O_TRUNC)); });
  const int changes = many_calls();
  const int handled_before = handled;
  sigset_t blocked;
  pthread_sigmask(SIG_UNBLOCK, &signals, &blocked);
  printf("blocked %d, handled %d then %d\n", sigismember(&blocked, SIGBUS), handled_before,
         handled);
  return changes;
}

// Stands in for a file system that cannot map files, by refusing this process's shared mappings.
SCENARIO(no_shared_mappings) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kMapCall, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_SHARED, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENODEV),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  return filter_system_calls({std::size(steps), steps}) ? many_calls() : kNoSeccomp;
}

// Stands in for a slow disk: this thread's next write lasts until another has made its calls.
SCENARIO(disk_stalls) {
  static sem_t stalled;
  sem_init(&stalled, 0, 0);
  many_calls();
  std::thread([] {
    while (sem_wait(&stalled) != 0) continue;
    for (int call = 0; call < 20; ++call) tagged_call(3);
    _exit(0);
  }).detach();
  signal(SIGSYS, [](int) {
    sem_post(&stalled);
    for (;;) pause();
  });
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwritev, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  return filter_system_calls({std::size(steps), steps}) ? many_calls() : kNoSeccomp;
}
