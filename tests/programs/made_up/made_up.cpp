// Writes a made-up trace to standard output, for what no program can do without a GPU.
//
//   made_up gpu_work STEPS   a CUDA program whose kernels and copies CUPTI timed
//   made_up text TEXT        a run with TEXT wherever a program's words can enter a trace
//
// `made_up job FOLDER RANKS STEPS` writes a file for each rank of a job in which rank 1 stalls.
#include <csignal>
#include <fstream>
#include <iostream>
#include <string>

#include "support/made_up_job.h"

namespace gputrace::testing {
namespace {

using format::ActivityKind;

constexpr uint64_t kBuffer = 0x7000'0000'0000;
constexpr uint64_t kHostData = 0x5000'0000'0000;
constexpr int kHostToDevice = 1;

TraceBuilder& launch(TraceBuilder& trace, const std::string& kernel) {
  return trace.call("cudaLaunchKernel", {{"func", list({0x400 + kernel.size(), kernel})},
                                         {"gridDim", list({64, 1, 1})},
                                         {"blockDim", list({256, 1, 1})}});
}

void gpu_work(TraceBuilder& trace, int steps) {
  trace.call("cudaMalloc", {{"devPtr", kBuffer}, {"size", 1 << 20}});
  for (int step = 0; step < steps; ++step) {
    trace.from_site(1)
        .call("cudaMemcpyAsync",
              {{"dst", kBuffer}, {"src", kHostData}, {"count", 4096}, {"kind", kHostToDevice}})
        .activity(ActivityKind::kCopy, "", 200'000, 4096)
        .wait_ms(1);
    launch(trace.from_site(2), "_Z5scalePf")
        .activity(ActivityKind::kKernel, "_Z5scalePf", 3'000'000)
        .wait_ms(3);
    trace.from_site(3).call("cudaDeviceSynchronize");
  }
  trace.from_site(0).call("cudaFree", {{"devPtr", kBuffer}}).exits(0);
}

void text(TraceBuilder& trace, const std::string& words) {
  constexpr int kBuildFailure = -11;
  trace
      .fact("process", {{"pid", 100},
                        {"host", "made-up"},
                        {"run", "made-up"},
                        {"command", words},
                        {"folder", words}})
      .fact("system", {{"distribution", words}})
      .fact("variable", {{"name", "LD_LIBRARY_PATH"}, {"value", words}})
      .fact("opencl_device", {{"handle", 0x10}, {"name", words}})
      .module("/" + words + "/libcudart.so.13", "libcudart.so.13")
      .call("cudaMalloc", {{"devPtr", kBuffer}, {"size", 64}});
  launch(trace, words).activity(ActivityKind::kKernel, words);
  trace.call("clCreateProgramWithSource", {{"strings", list({words})}, {"result", 0x20}})
      .call("clBuildProgram", {{"program", 0x20}, {"options", words}, {"build_log", words}},
            kBuildFailure)
      .ending("assertion", {{"text", words}, {"file", words}, {"line", 1}, {"function", words}})
      .ending("signal", {{"signal", SIGABRT}});
}

}  // namespace
}  // namespace gputrace::testing

int main(int count, char** arguments) {
  if (count == 5 && std::string(arguments[1]) == "job") {
    int rank = 0;
    for (const std::string& file :
         gputrace::testing::stalled_job(std::stoi(arguments[3]), 1, std::stoi(arguments[4]))
             .files())
      std::ofstream(arguments[2] + ("/" + std::to_string(rank++)) + ".gputrace") << file;
    return 0;
  }
  if (count != 3) return 2;
  gputrace::testing::TraceBuilder trace;
  if (std::string(arguments[1]) == "text") {
    gputrace::testing::text(trace, arguments[2]);
  } else {
    gputrace::testing::gpu_work(trace, std::stoi(arguments[2]));
  }
  std::cout << trace.bytes();
  return 0;
}
