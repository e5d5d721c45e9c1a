#include "support/random_program.h"

#include <csignal>

#include "families/cuda/rule_case.h"
#include "families/opencl/steps.h"

namespace gputrace::testing {
namespace {

// Calls that belong together. `at` is an address or a handle that no other episode has.
using Episode = Steps (*)(const std::string& kernel, uint64_t at);

Step launch(const std::string& kernel, int block, int status, uint64_t at) {
  return {"cudaLaunchKernel",
          {{"func", list({std::hash<std::string>()(kernel) >> 8U, kernel})},
           {"gridDim", list({4096 / block, 1, 1})},
           {"blockDim", list({block, 1, 1})},
           {"pointers", list({at, at + 64})}},
          status};
}

Step refused_allocation(uint64_t size_bytes) {
  return {"cudaMalloc", {{"size", size_bytes}}, cuda::kOutOfMemory};
}

Step copy(uint64_t to, uint64_t size_bytes, int status) {
  return {"cudaMemcpy", {{"dst", to}, {"src", 0x5000}, {"count", size_bytes}, {"kind", 1}}, status};
}

Step release(uint64_t at, int status) { return {"cudaFree", {{"devPtr", at}}, status}; }

Step synchronise(int status) { return {"cudaDeviceSynchronize", {}, status}; }

Steps from_one_site(Steps steps, uint64_t at) {
  for (Step& step : steps) step.site = static_cast<uint32_t>(at >> 32U);
  return steps;
}

// clang-format off
const std::vector<Episode> kCudaEpisodes = {
    [](auto& kernel, auto at) { return Steps{cuda::allocate(at, 256), copy(at, 256, 0), launch(kernel, 256, 0, at), synchronise(0), release(at, 0)}; },
    [](auto& kernel, auto at) { return Steps{launch(kernel, 256, 0, at)}; },
    [](auto&, auto) { return Steps{{"cudaStreamQuery", {}, 600}, {"cudaStreamQuery"}}; },
    [](auto&, auto) { return Steps{{"cudaGetDeviceCount", {}, 100}}; },
    [](auto&, auto at) { return from_one_site({refused_allocation(kGiB), refused_allocation(kGiB / 2), cuda::allocate(at, kGiB / 4)}, at); },
    [](auto&, auto at) { return Steps{refused_allocation(kGiB), {"cudaGetLastError", {}, cuda::kOutOfMemory}, cuda::allocate(at, kGiB)}; },
    [](auto& kernel, auto at) { return from_one_site({launch(kernel, 2048, 9, at), launch(kernel, 512, 0, at)}, at); },
    [](auto&, auto) { return Steps{refused_allocation(40 * kGiB), copy(0, 64, cuda::kInvalidValue)}; },
    [](auto& kernel, auto at) { return Steps{launch(kernel, 2048, 9, at)}; },
    [](auto&, auto at) { return Steps{cuda::allocate(at, 256), copy(at, 512, cuda::kInvalidValue)}; },
    [](auto&, auto at) { return Steps{cuda::allocate(at, 256), release(at, 0), cuda::allocate(at, 1024), copy(at, 2048, cuda::kInvalidValue)}; },
    [](auto&, auto at) { return Steps{cuda::allocate(at, 256), release(at, 0), release(at, cuda::kInvalidValue)}; },
    [](auto& kernel, auto at) { return Steps{launch(kernel, 256, 0, at), synchronise(700)}; },
};

Steps opencl_kernel(const std::string& kernel) {
  return {opencl::source("kernel void " + kernel + "(global int* n) {}"), opencl::build(), opencl::make_kernel(kernel, 1, {{"work_group_size", 256}})};
}
Step set_argument(uint64_t buffer, int status) { return {"clSetKernelArg", {{"kernel", opencl::kKernel}, {"arg_size", 8}, {"arg_value", raw(buffer)}}, status}; }
Step run(int group_size, int status) { return opencl::run_kernel(list({1024}), list({group_size}), status); }
Step write(uint64_t buffer, int size_bytes, int status) { return opencl::enqueue("WriteBuffer", {{"buffer", buffer}, {"size", size_bytes}, {"ptr", opencl::kHost}}, status); }

const std::vector<Episode> kOpenClEpisodes = {
    [](auto& kernel, auto at) { return opencl_kernel(kernel) + Steps{opencl::buffer({{"result", at}}), set_argument(at, 0), run(64, 0), {"clFinish", {{"command_queue", opencl::kQueue}}}}; },
    [](auto&, auto) { return Steps{{"clGetDeviceInfo", {{"device", opencl::kDevice}, {"param_name", 0x4000}}, opencl::kBadValue}}; },
    [](auto&, auto) { return Steps{{"clGetDeviceIDs", {{"platform", 1}, {"device_type", 4}}, -1}}; },
    [](auto& kernel, auto at) { return opencl_kernel(kernel) + Steps{set_argument(at, 0)} + from_one_site({run(512, -54), run(256, 0)}, at); },
    [](auto&, auto at) { return from_one_site({opencl::buffer({{"size", kGiB}}, opencl::kNoMemory), opencl::buffer({{"size", kGiB / 2}, {"result", at}})}, at); },
    [](auto&, auto) { return Steps{opencl::buffer({{"size", 0}}, -61), write(0, 8, opencl::kBadMemory)}; },
    [](auto&, auto at) { return Steps{opencl::buffer({{"result", at}}), write(at, 4096, opencl::kBadValue)}; },
    [](auto& kernel, auto) { return opencl_kernel(kernel) + Steps{run(64, -52)}; },
    [](auto& kernel, auto at) { return opencl_kernel(kernel) + Steps{set_argument(at, 0), run(100, -54)}; },
};
// clang-format on

}  // namespace

TraceBuilder random_program(uint32_t seed, const Recording& recording) {
  std::mt19937 random(seed);
  const bool is_cuda = random() % 2 == 0;
  const std::vector<Episode>& episodes = is_cuda ? kCudaEpisodes : kOpenClEpisodes;
  TraceBuilder trace;
  play(trace, recording.before);
  uint32_t site = 100;
  bool is_overwritten = false;
  const auto take = [&](const Steps& steps) {
    for (Step step : steps) {
      play(trace, recording.between()).on_thread(1).wait_ms(recording.pause_ms);
      if (++site; step.site == 0) step.site = site;
      is_overwritten = step.status != Step::kFact && recording.is_overwritten();
      if (is_overwritten) {
        trace.overwritten();
      } else {
        play(trace, {step});
      }
    }
  };
  take(is_cuda ? Steps{cuda::gpu({{"total_memory", 8 * kGiB}})} : opencl::device());
  for (uint64_t left = 1 + (random() % 5); left != 0; --left) {
    trace.in_function(random() % 3);
    const Episode episode = episodes[random() % episodes.size()];
    const Steps steps =
        episode(recording.kernels[random() % recording.kernels.size()], left << 32U);
    take(steps);
    if (steps.back().status == 700) break;  // No call succeeds after a kernel has faulted.
  }
  // A thread's last calls can only be lost for want of room.
  if (is_overwritten) trace.dropped(1);
  play(trace, recording.between())
      .on_thread(1)
      .wait_ms(recording.pause_ms)
      .in_function(random() % 3);
  switch (random() % 5) {
    case 0:
      return trace.exits(0);
    case 1:
      return trace.ending("assertion", {{"text", recording.variable + " > 0"}});
    case 2:
      return trace.ending("signal", {{"signal", SIGSEGV}});
    default:
      return trace.exits(1);
  }
}

}  // namespace gputrace::testing
