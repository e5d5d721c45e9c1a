// Runs that are killed halfway, or that outgrow their trace.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <thread>

#include "scenario.h"

namespace {

constexpr size_t kThreads = 4;

void kill_after(long microseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const itimerspec when{{}, {0, microseconds * 1000}};
  timer_settime(timer, 0, &when, nullptr);
}

// A refusal that programs shrug off, from a different stack for each `path`.
[[gnu::noipa]] void harmless_failure(uint32_t path) {
  if (path <= 1) {
    clRetainMemObject(nullptr);
  } else if (path % 2 == 0) {
    harmless_failure(path / 2);
    asm volatile("nop");
  } else {
    harmless_failure(path / 2);
  }
}

// Five calls a turn.
void flood(long call_count) {
  for (long turn = 0; turn < call_count / 5; ++turn) {
    cl_device_id device = nullptr;
    clGetDeviceIDs(nullptr, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, nullptr);
    clReleaseMemObject(clCreateBuffer(gpu.context, 0, 8, nullptr, nullptr));
    clSetKernelArg(gpu.kernel, 0, sizeof turn, &turn);
    clFinish(gpu.queue);
  }
}

}  // namespace

// Arguments: microseconds to live, calls for each thread before those start, and the most calls for
// each. The file "progress" gets the number of calls that have returned on each thread.
SCENARIO(killed) {
  static pthread_barrier_t all_started;
  const int file = open("progress", O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (ftruncate(file, kThreads * sizeof(uint32_t)) != 0) return 1;
  auto* progress = static_cast<volatile uint32_t*>(
      mmap(nullptr, kThreads * sizeof(uint32_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  const auto head_start = static_cast<uint32_t>(atol(arguments[1]));
  const auto most = static_cast<uint32_t>(atol(arguments[2]));
  open_gpu();
  const cl_int value = 0;
  clSetKernelArg(gpu.kernel, 0, sizeof value, &value);
  pthread_barrier_init(&all_started, nullptr, kThreads);
  for (size_t thread = 0; thread < kThreads; ++thread) {
    std::thread([=] {
      for (uint32_t call = 1; call <= most; ++call) {
        // Every argument follows from the thread and the count, so a torn record shows.
        const size_t offset[] = {thread, call, static_cast<uint32_t>(call * uint64_t{2654435761})};
        const size_t global[] = {call, 1, 1};
        clEnqueueNDRangeKernel(gpu.queue, gpu.kernel, 3, offset, global, nullptr, 0, nullptr,
                               nullptr);
        progress[thread] = call;
        if (call == head_start && pthread_barrier_wait(&all_started) != 0)
          kill_after(atol(arguments[0]));
        if (call % 256 == 0) sched_yield();
      }
    }).detach();
  }
  for (;;) pause();
}

// Arguments: the calls to make between the cause and its symptom, and the call sites that fail
// before it.
SCENARIO(ignored_failure) {
  open_gpu();
  const auto call_sites = static_cast<uint32_t>(atol(arguments[1]));
  for (uint32_t path = 1; path <= 2 * call_sites; ++path) harmless_failure(1 + path % call_sites);
  cl_mem live = clCreateBuffer(gpu.context, 0, 12345, nullptr, nullptr);      // live
  cl_mem lost = clCreateBuffer(gpu.context, 0, 1U << 30U, nullptr, nullptr);  // culprit
  flood(atol(arguments[0]));
  if (clEnqueueCopyBuffer(gpu.queue, live, lost, 0, 0, 4, 0, nullptr, nullptr) != CL_SUCCESS)
    abort();
  return 0;
}
