#include <gmock/gmock.h>

#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

using ::testing::HasSubstr;

constexpr int kBadConfiguration = 9;
constexpr int kOutOfResources = 701;

Step driver_launch(const Fields& changed) {
  return with({"cuLaunchKernel",
               {{"f", kernel()},
                {"gridDimX", 1},
                {"gridDimY", 1},
                {"gridDimZ", 1},
                {"blockDimX", 1},
                {"blockDimY", 1},
                {"blockDimZ", 1}},
               kInvalidValue},
              changed);
}

Step attributes(int threads, int registers, int static_shared_bytes = 0) {
  return {"cudaFuncGetAttributes",
          {{"func", kernel()},
           {"attr", list({static_shared_bytes, 0, 0, threads, registers, 86, 86, 0,
                          49152 - static_shared_bytes, 0})}}};
}

Step opt_in(int size_bytes, int status) {
  return {"cudaFuncSetAttribute", {{"func", kernel()}, {"attr", 8}, {"value", size_bytes}}, status};
}

Field configuration(int block_y) { return list({list({1, 1, 1}), list({32, block_y, 1}), 0, 0}); }

std::vector<RuleCase> geometry() {
  return {
      {.rule = "cuda-launch-empty",
       .fault = launch({0, 1, 1}, {256, 1, 1}, kBadConfiguration),
       .says = {"kernel \"blur\"", "grid of {0, 1, 1}", "round the number of blocks up"},
       .near_miss = {{{"gridDim", list({1, 1, 1})}}}},
      {.rule = "cuda-block-too-large",
       .fault = launch({1, 1, 1}, {25, 41, 1}, kBadConfiguration),
       .says = {"1,025 threads", "every CUDA GPU allows at most 1,024"},
       .near_miss = {{{"blockDim", list({32, 32, 1})}}}},
      {.rule = "cuda-block-too-large",
       .variant = "own-limit",
       .evidence = {gpu({{"max_threads_per_block", 512}})},
       .fault = driver_launch({{"blockDimX", 513}}),
       .says = {"device 0 (Made-up GPU) allows at most 512"},
       .near_miss = {{{"blockDimX", 512}}}},
      {.rule = "cuda-block-too-large",
       .variant = "configuration",
       .fault = {"cudaLaunchKernelExC",
                 {{"config", configuration(33)}, {"func", kernel()}},
                 kBadConfiguration},
       .says = {"{32, 33, 1}"},
       .near_miss = {{{"config", configuration(32)}}}},
      {.rule = "cuda-block-dimension-too-large",
       .fault = launch({1, 1, 1}, {1, 1, 65}, kBadConfiguration),
       .says = {"at most 64 in z, not 65"},
       .near_miss = {{{"blockDim", list({1, 1, 64})}}}},
      {.rule = "cuda-grid-too-large",
       .fault = driver_launch({{"gridDimY", 65536}}),
       .says = {"at most 65,535 in y, not 65,536"},
       .near_miss = {{{"gridDimY", 65535}}}},
      {.rule = "cuda-grid-too-large",
       .variant = "negative",
       .fault = launch({0xfffffffe, 1, 1}, {1, 1, 1}, kBadConfiguration),
       .says = {"as an int, that is -2"},
       .near_miss = {{{"gridDim", list({INT32_MAX, 1, 1})}}}},
  };
}

std::vector<RuleCase> resources() {
  const Step ampere = gpu({{"major", 8}, {"minor", 6}, {"shared_bytes_opt_in", 101376}});
  return {
      {.rule = "cuda-shared-memory-too-large",
       .evidence = {ampere},
       .fault = launch({1, 1, 1}, {1, 1, 1}, kInvalidValue, 101377),
       .says = {"101,377 bytes", "101,376 bytes"},
       .near_miss = {{{"sharedMem", 101376}}}},
      {.rule = "cuda-shared-memory-too-large",
       .variant = "opting-in",
       .evidence = {ampere, attributes(1024, 32, 1024)},
       .fault = opt_in(100353, kInvalidValue),
       .says = {"100,353 bytes", "static 1,024 bytes"},
       .near_miss = {{{"value", 100352}}}},
      {.rule = "cuda-shared-memory-needs-opt-in",
       .evidence = {ampere},
       .fault = launch({1, 1, 1}, {1, 1, 1}, kInvalidValue, 49153),
       .says = {"49,152 bytes", "cudaFuncAttributeMaxDynamicSharedMemorySize, 49153"},
       .near_miss = {.after_evidence = {opt_in(49153, 0)}}},
      {.rule = "cuda-too-many-registers",
       .evidence = {attributes(896, 72)},
       .fault = launch({1, 1, 1}, {1024, 1, 1}, kOutOfResources),
       .says = {"72 registers", "73,728", "65,536", "896 threads"},
       .near_miss = {{{"blockDim", list({896, 1, 1})}}}},
      {.rule = "cuda-block-exceeds-kernel-limit",
       .evidence = {{"cuFuncGetAttribute", {{"pi", 256}, {"attrib", 0}, {"hfunc", kernel()}}}},
       .fault = driver_launch({{"blockDimX", 257}}),
       .says = {"257 threads", "at most 256"},
       .near_miss = {{{"blockDimX", 256}}}},
      {.rule = "cuda-launch-out-of-resources",
       .fault = launch({1, 1, 1}, {1024, 1, 1}, kOutOfResources),
       .says = {"leaves 64 for each thread"},
       // No kernel can use more than a block of 256 has room for.
       .near_miss = {{{"blockDim", list({256, 1, 1})}}},
       .is_only_likely = true},
      {.rule = "cuda-cooperative-launch-too-large",
       .fault = {"cudaLaunchCooperativeKernel", launch({4096, 1, 1}, {256, 1, 1}, 0).fields, 720},
       .says = {"4,096 blocks of 256 threads"},
       .near_miss = {.status = kInvalidValue}},
      {.rule = "cuda-kernel-not-found",
       .fault = {"cuModuleGetFunction", {{"hmod", 0x900}, {"name", "blur"}}, 500},
       .says = {"no kernel named \"blur\"", "extern \"C\""},
       .near_miss = {.status = kInvalidValue}},
  };
}

CUDA_RULE_TESTS(Geometry, geometry());
CUDA_RULE_TESTS(Resources, resources());

TEST(CudaLaunches, AnOldLaunchTakesItsGeometryFromItsConfiguration) {
  TraceBuilder trace;
  trace.release("cudart", 900)
      .call("cudaConfigureCall", {{"gridDim", list({1, 70000, 1})}, {"blockDim", list({1, 1, 1})}})
      .call("cudaLaunch", {{"func", kernel()}}, kBadConfiguration);
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "cuda-grid-too-large");
}

TEST(CudaLaunches, TheProgramsOwnQueriesGiveTheDevicesLimits) {
  const Diagnosed result =
      diagnose_steps({{"cudaDeviceGetAttribute", {{"value", 65535}, {"attr", 5}}},
                      launch({65536, 1, 1}, {1, 1, 1}, kBadConfiguration)});
  EXPECT_THAT(result.message(), HasSubstr("device 0 allows at most 65,535 in x"));
}

TEST(CudaLaunches, ALaunchWithAKernelThatWasNotFoundIsOnlyASymptom) {
  const Diagnosed result =
      diagnose_steps({{"cuModuleGetFunction", {{"hfunc", 0}, {"hmod", 0x900}, {"name", "x"}}, 500},
                      driver_launch({{"f", 0}})});
  EXPECT_EQ(result.culprit(), "cuModuleGetFunction");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

}  // namespace
}  // namespace gputrace::testing::cuda
