// Makes clSetKernelArg calls, and prints what one cost this thread, in nanoseconds, and its memory.
//
//   calls one-site|heap-value|many-sites|one-helper|clock COUNT [THREADS]
#include <pthread.h>

#include <array>
#include <ctime>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "examples/cl_setup.h"

namespace {

constexpr size_t kSites = 64;
constexpr int kDepth = 30;
constexpr long kWarmUpCalls = 10'000;

using Site = void(cl_kernel);

double now_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

template <size_t kSite>
[[gnu::noipa]] void set_argument(cl_kernel kernel) {
  const cl_int value = kSite;
  clSetKernelArg(kernel, 0, sizeof value, &value);
}

// The hard case for a cache: the sites differ only further up the stack.
template <size_t kSite>
[[gnu::noipa]] void call_helper(cl_kernel kernel) {
  set_argument<0>(kernel);
}

template <int kFramesLeft>
[[gnu::noipa]] void descend(Site* site, cl_kernel kernel) {
  if constexpr (kFramesLeft == 1) {
    site(kernel);
  } else {
    descend<kFramesLeft - 1>(site, kernel);
  }
}

template <size_t... kSite>
std::array<Site*, kSites> sites(bool share_a_helper, std::index_sequence<kSite...> /*all*/) {
  return {(share_a_helper ? call_helper<kSite> : set_argument<kSite>)...};
}

void make_calls(const std::string& mode, long count, cl_kernel kernel) {
  const auto all = sites(mode == "one-helper", std::make_index_sequence<kSites>());
  if (mode == "clock") {
    for (long call = 0; call < count; ++call) now_ns(CLOCK_MONOTONIC);
  } else if (mode == "one-site") {
    for (long call = 0; call < count; ++call) set_argument<0>(kernel);
  } else if (mode == "heap-value") {
    const auto value = std::make_unique<cl_int>();
    for (long call = 0; call < count; ++call) clSetKernelArg(kernel, 0, sizeof *value, value.get());
  } else {
    for (long call = 0; call < count; ++call) descend<kDepth>(all[call % kSites], kernel);
  }
}

long mapped_kib() {
  std::ifstream status("/proc/self/status");
  long kib = 0;
  for (std::string word; status >> word && word != "VmSize:";) continue;
  status >> kib;
  return kib;
}

}  // namespace

int main(int argc, char** argv) {
  const long count = std::stol(argv[2]);
  const unsigned threads = argc > 3 ? std::stoul(argv[3]) : 1;
  const Gpu gpu = open_gpu();
  cl_kernel first = build_kernel(gpu, "__kernel void idle(int value) {}", "idle");
  cl_program program = nullptr;
  clGetKernelInfo(first, CL_KERNEL_PROGRAM, sizeof(cl_program), static_cast<void*>(&program), {});
  pthread_barrier_t together;
  pthread_barrier_init(&together, nullptr, threads);
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (unsigned index = 0; index < threads; ++index) {
    workers.emplace_back([&] {
      cl_kernel kernel = clCreateKernel(program, "idle", nullptr);
      make_calls(argv[1], kWarmUpCalls, kernel);
      pthread_barrier_wait(&together);
      const double start_ns = now_ns(CLOCK_MONOTONIC);
      const double start_cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
      make_calls(argv[1], count, kernel);
      const double cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
      const double wall_ns = now_ns(CLOCK_MONOTONIC) - start_ns;
      pthread_barrier_wait(&together);
      printf("{\"cpu_ns\": %.2f, \"wall_ns\": %.2f, \"kib\": %ld}\n",
             cpu_ns / static_cast<double>(count), wall_ns / static_cast<double>(count),
             mapped_kib());
      pthread_barrier_wait(&together);
    });
  }
  for (std::thread& worker : workers) worker.join();
  return 0;
}
