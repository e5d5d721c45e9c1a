// Calls made again and again from one call site, as the recorder takes a shorter way through those.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <numeric>
#include <vector>

#include "scenario.h"

namespace {

[[gnu::noipa]] void set_argument(cl_uint index, size_t size, const void* value) {
  clSetKernelArg(gpu.kernel, index, size, value);
}

// Hides the count, so that no loop is unrolled into several call sites.
[[gnu::noipa]] int turns(int count) { return count; }

}  // namespace

SCENARIO(values_of_every_size) {
  open_gpu();
  std::array<unsigned char, 16> on_stack{};
  std::iota(on_stack.begin(), on_stack.end(), 0xa1);
  const std::vector<unsigned char> on_heap(on_stack.begin(), on_stack.end());
  const std::array<const void*, 3> values = {on_stack.data(), on_heap.data(), nullptr};
  for (int turn = 0; turn < turns(3 * 16); ++turn)
    set_argument(0, static_cast<size_t>(turn % 16) + 1, values.at(static_cast<size_t>(turn / 16)));
  return 0;
}

// Entries of every length meet the end of a chunk, with a pointer that only the kernel can refuse.
SCENARIO(long_entries) {
  open_gpu();
  std::array<cl_event, 64> events{};
  int changes = 0;
  for (int turn = 0; turn < turns(atoi(arguments[0])); ++turn) {
    const auto count = static_cast<cl_uint>(turn % 64) + 1;
    events.fill(reinterpret_cast<cl_event>(0x70000000U + static_cast<uintptr_t>(turn)));
    errno = EDOM;
    clEnqueueCopyBuffer(gpu.queue, nullptr, nullptr, static_cast<size_t>(turn), 0, 0, count,
                        turn % 5 == 4 ? reinterpret_cast<cl_event*>(0x1000) : events.data(),
                        nullptr);
    changes += errno != EDOM;
  }
  printf("errno changed %d times\n", changes);
  return 0;
}

// The fourth call fails, and the rest push it out of a small trace.
SCENARIO(failure_among_repeats) {
  open_gpu();
  for (int turn = 0; turn < turns(200'000); ++turn) set_argument(turn == 3 ? 9 : 0, 4, &turn);
  return 0;
}

SCENARIO(fork_among_repeats) {
  open_gpu();
  pid_t child = -1;
  for (int turn = 0; turn < turns(6); ++turn) {
    if (turn == turns(3)) child = fork();
    set_argument(0, 4, &turn);
  }
  if (child != 0) waitpid(child, nullptr, 0);
  return 0;
}
