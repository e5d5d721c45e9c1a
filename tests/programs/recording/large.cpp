// Jobs that are large in calls, objects, threads or processes.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <string>
#include <vector>

#include "scenario.h"

namespace {

long status_kib(const std::string& key) {
  std::ifstream status("/proc/self/status");
  long kib = 0;
  for (std::string word; status >> word && word != key;) continue;
  status >> kib;
  return kib;
}

void make_calls(long count) {
  for (long call = 0; call < count; ++call) tagged_call(1);
}

cl_mem new_buffer(size_t size_bytes) {
  return clCreateBuffer(gpu.context, 0, size_bytes, nullptr, nullptr);
}

void print_memory() { printf("%ld %ld\n", status_kib("VmSize:"), status_kib("VmRSS:")); }

// Plain threads, which allocate nothing themselves. They wait at `parked` twice.
pthread_barrier_t parked;

std::vector<pthread_t> park_threads(unsigned count, long calls_each) {
  static long calls = 0;
  calls = calls_each;
  const auto work = [](void* unused) {
    make_calls(calls);
    pthread_barrier_wait(&parked);
    pthread_barrier_wait(&parked);
    return unused;
  };
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, size_t{128} * 1024);
  pthread_barrier_init(&parked, nullptr, count + 1);
  std::vector<pthread_t> threads(count);
  for (pthread_t& thread : threads) {
    if (pthread_create(&thread, &small_stack, work, nullptr) != 0) _exit(100);
  }
  pthread_barrier_wait(&parked);
  return threads;
}

}  // namespace

// Arguments: calls on each thread, threads, live objects, and perhaps "locked". It prints its
// mapped and resident KiB while the threads are alive, and again once they have ended.
SCENARIO(memory_use) {
  if (arguments[3] != nullptr && mlockall(MCL_CURRENT | MCL_FUTURE) != 0) return 77;
  open_gpu();
  for (long object = atol(arguments[2]); object > 0; --object) new_buffer(8);
  const auto threads = park_threads(static_cast<unsigned>(atol(arguments[1])), atol(arguments[0]));
  print_memory();
  pthread_barrier_wait(&parked);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  print_memory();
  return 0;
}

// The calls write several times as much trace as the process has address space to spare.
SCENARIO(tight_address_space) {
  constexpr size_t kMiB = size_t{1} << 20U;
  open_gpu();
  const rlim_t most_bytes = static_cast<rlim_t>(status_kib("VmSize:")) * 1024 + 12 * kMiB;
  const rlimit limit{most_bytes, most_bytes};
  setrlimit(RLIMIT_AS, &limit);
  make_calls(1'500'000);
  return mmap(nullptr, 10 * kMiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
}

// Arguments: how many buffers live at once, and how many are made. Buffer N has N bytes, modulo
// 1,000; each is retained, and released twice when its turn comes. Then the trace wraps.
SCENARIO(objects_come_and_go) {
  open_gpu();
  std::deque<cl_mem> live;
  for (size_t number = 0; number < std::stoul(arguments[1]); ++number) {
    live.push_back(new_buffer(1 + number % 1000));
    if (live.size() <= std::stoul(arguments[0])) continue;
    clRetainMemObject(live.front());
    clReleaseMemObject(live.front());
    clReleaseMemObject(live.front());
    live.pop_front();
  }
  make_calls(1'000'000);
  return 0;
}

// Arguments: workers, calls of each, the one that fails, and "together" or not. The size in the
// last call of each is its number plus 100.
SCENARIO(workers) {
  const bool are_together = arguments[3] != nullptr;
  for (long worker = 0; worker < atol(arguments[0]); ++worker) {
    if (fork() != 0) {
      if (!are_together) wait(nullptr);
      continue;
    }
    open_gpu();
    make_calls(atol(arguments[1]));
    clGetContextInfo(gpu.context, CL_CONTEXT_NUM_DEVICES, static_cast<size_t>(100 + worker),
                     nullptr, nullptr);
    _exit(worker == atol(arguments[2]) && new_buffer(0) == nullptr ? 1 : 0);
  }
  while (wait(nullptr) > 0) continue;
  return 0;
}

// A server that gives up root and then forks its worker.
SCENARIO(worker_without_rights) {
  constexpr uid_t kNobody = 65534;
  open_gpu();
  if (setuid(kNobody) != 0) return 77;
  if (fork() == 0) _exit(new_buffer(0) == nullptr ? 1 : 0);
  wait(nullptr);
  return 0;
}

// Says "busy", and makes calls until it is killed.
SCENARIO(busy_for_ever) {
  open_gpu();
  puts("busy");
  fflush(stdout);
  for (size_t tag = 1;; ++tag) {
    tagged_call(tag);
    if (tag % 100 == 0) usleep(2000);
  }
}
