#include <gmock/gmock.h>

#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

constexpr int kCudaNoMemory = 2;

Diagnosed ending_with(int status, const Steps& steps) {
  TraceBuilder trace;
  return Diagnosed(play(trace, steps).exits(status));
}

// Steps that are all taken from one call site, as in a loop.
Steps looped(Steps steps) {
  for (Step& step : steps) step.site = 9;
  return steps;
}

Step allocation(uint64_t size, int status) {
  return {"cudaMalloc", {{"devPtr", status == 0 ? 0x7000 : 0}, {"size", size}}, status};
}

Step cuda_launch(const char* kernel, int grid, int block, int status,
                 const std::vector<Field>& pointers = {}) {
  return {"cudaLaunchKernel",
          {{"func", list({0x400, kernel})},
           {"gridDim", list({grid, 1, 1})},
           {"blockDim", list({block, 1, 1})},
           {"pointers", list(pointers)}},
          status};
}

Steps built(const std::string& kernel, int status,
            const std::string& parameters = "global int* n") {
  return {source("kernel void " + kernel + "(" + parameters + ") {}"), build({}, status)};
}

Step range(int global, int local, int status) {
  return run_kernel(list({global}), list({local}), status);
}

Step devices_of(int type, int status) {
  return {"clGetDeviceIDs", {{"platform", 1}, {"device_type", type}}, status};
}

Step write(int offset, int status) {
  return enqueue("WriteBuffer",
                 {{"buffer", kBuffer}, {"offset", offset}, {"size", 8}, {"ptr", kHost + offset}},
                 status);
}

using Stories = std::map<std::string, Steps>;

TEST(Harmless, RoutineAnswersAreNotBlamedEvenIfTheProgramThenFails) {
  const Step cleared = {"cudaGetLastError", {}, 1};
  const Stories stories = {
      {"poll", {{"cudaStreamQuery", {}, 600}}},
      {"unloading", {{"cudaFree", {{"devPtr", 0x7000}}, 4}}},
      {"peer", {{"cudaDeviceEnablePeerAccess", {}, 704}, {"cudaGetLastError", {}, 704}}},
      {"host pointer", {{"cudaPointerGetAttributes", {{"ptr", kHost}}, 1}, cleared}},
      {"driver's host pointer", {{"cuPointerGetAttribute", {{"ptr", kHost}}, 1}}},
      {"no context yet", {{"cuCtxGetDevice", {}, 201}}},
      {"walk", looped({devices_of(2, 0), devices_of(4, -1)})},
      {"fell back to a CPU", {devices_of(4, -1), devices_of(2, 0)}},
      {"back-off", looped({allocation(1000, kCudaNoMemory), allocation(900, kCudaNoMemory),
                           allocation(810, 0)})},
  };
  for (const auto& [name, steps] : stories) EXPECT_EQ(ending_with(1, steps).rule(), "") << name;
}

TEST(Harmless, WhatAProgramGotPastIsNotBlamed) {
  const Stories stories = {
      {"no GPU", {{"cudaGetDeviceCount", {}, 100}}},
      {"no such global", {{"cuModuleGetGlobal_v2", {{"hmod", 1}}, 500}}},
      {"half precision", {{"clGetDeviceInfo", {{"device", 1}, {"param_name", 0x1033}}, -30}}},
      {"another plan",
       {{"cudnnBackendExecute", {{"handle", 1}}, 3000}, {"cudnnBackendExecute", {{"handle", 1}}}}},
      {"pageable memory instead", {{"cudaMallocHost", {{"size", 64}}, kCudaNoMemory}}},
      {"a plainer kernel",
       {cuda_launch("tiled", 1, 1024, 701, {0x7000, 0x8000}),
        cuda_launch("plain", 4, 256, 0, {0x7000, 0x8000})}},
      {"a plainer program", built("fast", -11, "global int* in, global int* out") +
                                built("plain", 0, "global int* in, global int* out")},
      {"tuned groups", looped({range(512, 64, 0), range(512, 128, 0), range(512, 512, -54)})},
      {"tuned blocks", looped({cuda_launch("f", 8, 256, 0), cuda_launch("f", 4, 512, 0),
                               cuda_launch("f", 1, 2048, 9)})},
      {"tuned builds", looped(built("gemm", 0) + built("gemm", 0) + built("gemm", -11))},
      {"written again", {write(0, kNoResources), write(0, 0)}},
      {"written, not mapped",
       {enqueue("MapBuffer", {{"buffer", kBuffer}, {"size", 8}}, -12), write(0, 0)}},
  };
  for (const auto& [name, steps] : stories) EXPECT_EQ(ending_with(0, steps).rule(), "") << name;
}

TEST(Harmless, LostWorkIsBlamedEvenAfterExitZero) {
  const Stories stories = {
      {"no size worked", looped({allocation(1000, kCudaNoMemory), allocation(900, kCudaNoMemory)})},
      {"no configuration worked", looped({range(512, 256, -54), range(512, 512, -54)})},
      {"the problem grew", looped({range(64, 64, 0), range(128, 128, 0), range(8192, 8192, -54)})},
      {"another kernel ran",
       {cuda_launch("fft_rows", 1, 1024, 701), cuda_launch("fft_columns", 1, 1024, 0)}},
      {"the next step of a pipeline ran",
       {cuda_launch("float_to_half", 1, 1024, 701, {0x7000, 0x8000}),
        cuda_launch("half_to_float", 1, 1024, 0, {0x8000, 0x7000})}},
      {"another program built", built("blur", -11) + built("sum", 0)},
      {"another part was written", {write(0, kNoResources), write(8, 0)}},
  };
  for (const auto& [name, steps] : stories) {
    const Diagnosed result = ending_with(0, steps);
    EXPECT_EQ(result.culprit(), std::ranges::find_if(steps, &Step::status)->name) << name;
  }
}

TEST(Harmless, TheNextRoundOfALoopIsNoRetry) {
  const auto round = [](int status) { return Steps{write(0, 0)} + looped({range(64, 8, status)}); };
  const Diagnosed lost = ending_with(0, round(0) + round(kNoResources) + round(0) + round(0));
  EXPECT_EQ(lost.culprit(), "clEnqueueNDRangeKernel");
  EXPECT_FALSE(lost.is_confirmed());
  const Steps retried = round(kNoResources) + looped({range(64, 8, 0)});
  EXPECT_EQ(ending_with(0, round(0) + retried + round(0) + round(0)).rule(), "");
}

TEST(Harmless, AQueryRefusedForLackOfResourcesCountsUnlessItWasAboutAPlatform) {
  EXPECT_EQ(ending_with(0, {{"clGetMemObjectInfo", {{"memobj", kBuffer}}, -6}}).culprit(),
            "clGetMemObjectInfo");
  EXPECT_EQ(ending_with(0, {devices_of(4, -6)}).rule(), "");
}

TEST(Harmless, AWaitInTheCleanUpPutsNothingRight) {
  const Step finish = {"clFinish", {{"command_queue", kQueue}}};
  EXPECT_EQ(ending_with(1, {{finish.name, finish.fields, kNoResources}, finish}).culprit(),
            "clFinish");
}

TEST(Harmless, TheNextBufferWasNoRetryIfAKernelIsThenGivenNull) {
  const auto passing = [](int handle) {
    return ending_with(
        0, built("f", 0) +
               Steps{make_kernel("f", 1),
                     buffer({}, kNoMemory),
                     buffer(),
                     {"clSetKernelArg",
                      {{"kernel", kKernel}, {"arg_value", raw(static_cast<uint64_t>(handle))}}}});
  };
  EXPECT_EQ(passing(0).culprit(), "clCreateBuffer");
  EXPECT_EQ(passing(kBuffer).culprit(), "");
}

TEST(Harmless, GoingOnWithoutDeviceMemoryGetsANote) {
  const Diagnosed result = ending_with(0, {buffer({}, kNoMemory), buffer({{"size", 64}})});
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.notes, ::testing::Contains(::testing::HasSubstr("more slowly")));
}

}  // namespace
}  // namespace gputrace::testing::opencl
