#include <gmock/gmock.h>

#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

constexpr int kNotInitialised = 3;
constexpr int kUnavailable = 46;
constexpr int kInvalidContext = 201;
constexpr int kUnknown = 999;
constexpr uint64_t kContext = 0x5000;
constexpr uint64_t kStream = 0x6000;

Step on_second_thread(Step step) {
  step.thread = 2;
  return step;
}

Step good_launch() { return launch({1, 1, 1}, {1, 1, 1}, 0); }

std::vector<RuleCase> contexts() {
  const Step create = {"cuCtxCreate_v2", {{"pctx", kContext}}};
  const Step enter = {"cuCtxSetCurrent", {{"ctx", kContext}}};
  const Step stream = {"cudaStreamCreate", {{"pStream", kStream}}};
  const Steps module = {create,
                        {"cuModuleLoadData", {{"module", 0x900}}},
                        {"cuModuleGetFunction", {{"hfunc", kernel()}, {"hmod", 0x900}}}};
  const Step run = {"cuLaunchKernel",
                    {{"f", kernel()},
                     {"gridDimX", 1},
                     {"gridDimY", 1},
                     {"gridDimZ", 1},
                     {"blockDimX", 1},
                     {"blockDimY", 1},
                     {"blockDimZ", 1}},
                    kInvalidHandle};
  const Step elapsed = {"cudaEventElapsedTime", {{"start", 0x61}, {"end", 0x62}}, kInvalidHandle};
  const Step handled = {"cudaPointerGetAttributes", {}, kInvalidValue};
  return {
      {.rule = "cuda-context-destroyed",
       .evidence = {create, on_second_thread({"cuCtxDestroy_v2", {{"ctx", kContext}}})},
       .fault = {"cuMemAlloc_v2", {{"bytesize", 64}}, 709},
       .says = {"context 0x5000 from cuCtxCreate", "cuCtxDestroy on thread 2"},
       .near_miss = {.after_evidence = {create}}},
      {.rule = "cuda-object-outlived-context",
       .evidence = {allocate(0x70000, 64), {"cudaDeviceReset"}},
       .fault = {"cudaFree", {{"devPtr", 0x70000}}, kInvalidValue},
       .says = {"destroyed with its context by cudaDeviceReset"},
       .near_miss = {.evidence = Steps{allocate(0x70000, 64),
                                       {"cudaSetDevice", {{"device", 1}}},
                                       {"cudaDeviceReset"}}}},
      {.rule = "cuda-module-unloaded",
       .evidence = module + Steps{{"cuModuleUnload", {{"hmod", 0x900}}}},
       .fault = run,
       .says = {"kernel \"blur\"", "unloaded by cuModuleUnload"},
       .near_miss = {.after_evidence = {module[1], module[2]}}},
      {.rule = "cuda-no-current-context",
       .evidence = {create},
       .fault = on_second_thread({"cuMemAlloc_v2", {{"bytesize", 64}}, kInvalidContext}),
       .says = {"thread 2 has no current context", "made on thread 1"},
       .near_miss = {.after_evidence = {on_second_thread(enter)}}},
      {.rule = "cuda-wrong-context",
       .variant = "stream",
       .evidence = {stream, {"cudaSetDevice", {{"device", 1}}}},
       .fault = with(launch({1, 1, 1}, {1, 1, 1}, kInvalidHandle), {{"stream", kStream}}),
       .says = {"belongs to the primary context of device 0", "of device 1"},
       .near_miss = {.after_evidence = {{"cudaSetDevice", {{"device", 0}}}}}},
      {.rule = "cuda-wrong-context",
       .variant = "kernel",
       .evidence = module + Steps{{"cuCtxCreate_v2", {{"pctx", 0x5100}}}},
       .fault = run,
       .says = {"belongs to context 0x5000", "using context 0x5100"},
       .near_miss = {.after_evidence = {{"cuCtxPopCurrent_v2"}}}},
      {.rule = "cuda-event-has-no-time",
       .variant = "never-recorded",
       .evidence = {{"cudaEventCreate", {{"event", 0x61}}},
                    {"cudaEventCreate", {{"event", 0x62}}},
                    {"cudaEventRecord", {{"event", 0x61}}}},
       .fault = elapsed,
       .says = {"its end", "never recorded"},
       .near_miss = {.after_evidence = {{"cuEventRecord", {{"hEvent", 0x62}}}}}},
      {.rule = "cuda-event-has-no-time",
       .variant = "timing-disabled",
       .evidence = {{"cudaEventCreateWithFlags", {{"event", 0x61}, {"flags", 2}}},
                    {"cudaEventRecord", {{"event", 0x61}}}},
       .fault = elapsed,
       .says = {"its start", "timing disabled"},
       .near_miss = {.evidence =
                         Steps{{"cudaEventCreateWithFlags", {{"event", 0x61}, {"flags", 1}}},
                               {"cudaEventRecord", {{"event", 0x61}}}}}},
      {.rule = "cuda-stale-last-error",
       .evidence = {handled, good_launch()},
       .fault = {"cudaGetLastError", {}, kInvalidValue},
       .says = {"never cleared", "kernel \"blur\""},
       .near_miss = {.evidence = Steps{good_launch(), {"cudaMemset", {}, kInvalidValue}}},
       .blames = handled.name},
  };
}

Step visible(const char* value) {
  return fact("variable", {{"name", "CUDA_VISIBLE_DEVICES"}, {"value", value}});
}

std::vector<RuleCase> devices() {
  const Step first_allocation = {"cudaMalloc", {{"size", 64}}, kUnavailable};
  return {
      {.rule = "cuda-device-ordinal-invalid",
       .evidence = {{"cudaGetDeviceCount", {{"count", 2}}}, visible("4,5")},
       .fault = {"cudaSetDevice", {{"device", 2}}, 101},
       .says = {"device 2", "numbered 0 to 1", "\"4,5\""},
       .near_miss = {{{"device", 1}}}},
      {.rule = "cuda-init-not-called",
       .fault = {"cuMemAlloc_v2", {{"bytesize", 64}}, kNotInitialised},
       .says = {"cuInit(0)"},
       .near_miss = {.after_evidence = {{"cuInit"}}}},
      {.rule = "cuda-device-prohibited",
       .evidence = {gpu({{"compute_mode", 2}})},
       .fault = first_allocation,
       .says = {"prohibited compute mode"},
       .near_miss = {.evidence = Steps{gpu({{"compute_mode", 3}})}}},
      {.rule = "cuda-device-exclusive",
       .evidence = {gpu({{"compute_mode", 3}})},
       .fault = first_allocation,
       .says = {"device 0 (Made-up GPU) is in an exclusive compute mode"},
       .near_miss = {.evidence = Steps{gpu({{"compute_mode", 0}})}}},
  };
}

std::vector<RuleCase> captures() {
  const Steps begun = {{"cudaStreamCreate", {{"pStream", kStream}}},
                       {"cudaStreamBeginCapture", {{"stream", kStream}}}};
  const auto row = [&](const char* rule, const Step& fault, const char* says) {
    return RuleCase{.rule = rule,
                    .evidence = begun,
                    .fault = fault,
                    .says = {says, "stream 0x6000 that was begun by cudaStreamBeginCapture"},
                    .near_miss = {.status = kUnknown},
                    .is_only_likely = fault.status == 901};
  };
  const auto end = [](int status) {
    return Step{"cudaStreamEndCapture", {{"stream", kStream}}, status};
  };
  return {
      row("cuda-capture-default-stream", {"cudaMemcpy", {}, 906}, "legacy default stream"),
      row("cuda-capture-synchronised", {"cudaDeviceSynchronize", {}, 900}, "only recorded"),
      row("cuda-capture-unsafe-call", on_second_thread({"cudaMalloc", {{"size", 64}}, 900}),
          "on thread 1"),
      row("cuda-capture-wrong-thread", on_second_thread(end(908)), "only the thread that began"),
      row("cuda-capture-unjoined", end(904), "not joined back"),
      row("cuda-capture-crossed",
          {"cudaStreamWaitEvent", {{"stream", kStream}, {"event", 0x6100}}, 905}, "boundary"),
      row("cuda-capture-invalidated", end(901), "does not show failing"),
  };
}

CUDA_RULE_TESTS(Contexts, contexts());
CUDA_RULE_TESTS(Devices, devices());
CUDA_RULE_TESTS(Captures, captures());

Diagnosed forked_child(const Steps& steps) {
  return diagnose_steps(Steps{fact("process", {{"pid", 101}, {"forked_from", 100}})} + steps);
}

TEST(CudaFork, AChildCannotUseItsParentsCuda) {
  const Diagnosed result = forked_child(
      {fact("cuda_inherited", {{"started", 1}}), {"cudaMalloc", {{"size", 64}}, kNotInitialised}});
  EXPECT_EQ(result.rule(), "cuda-fork-after-init");
  EXPECT_TRUE(result.is_confirmed());
  EXPECT_THAT(result.message(), ::testing::HasSubstr("(101) was forked from process 100"));
}

TEST(CudaFork, AChildThatStartedCudaItselfHasAnotherFault) {
  const Diagnosed result =
      forked_child({allocate(0x70000, 64), {"cudaMalloc", {{"size", 128}}, kNotInitialised}});
  EXPECT_EQ(result.rule(), "status-cuda-error-initialization-error");
}

TEST(CudaFork, IsOnlyLikelyUnlessTheParentWasSeenToStartCuda) {
  const Diagnosed result = forked_child({{"cudaMalloc", {{"size", 64}}, kNotInitialised}});
  EXPECT_EQ(result.rule(), "cuda-fork-after-init");
  EXPECT_FALSE(result.is_confirmed());
}

TEST(CudaContexts, HavingNoneIsTracedToTheCreationThatFailed) {
  const Diagnosed result = diagnose_steps({{"cuCtxCreate_v2", {}, kOutOfMemory},
                                           {"cuMemAlloc_v2", {{"bytesize", 64}}, kInvalidContext}});
  EXPECT_EQ(result.culprit(), "cuCtxCreate");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

TEST(CudaCapture, TheCallThatSpoiltItIsBlamedNotItsEnd) {
  const Diagnosed result = diagnose_steps({{"cudaStreamBeginCapture", {{"stream", kStream}}},
                                           {"cudaStreamQuery", {{"stream", kStream}}, 900},
                                           {"cudaStreamEndCapture", {{"stream", kStream}}, 901}});
  EXPECT_EQ(result.culprit(), "cudaStreamQuery");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

TEST(CudaLastError, AnAllocationThatWasNeverRedoneIsTheFaultHoweverLateItIsRead) {
  const Diagnosed result = diagnose_steps({{"cudaMalloc", {{"size", 64}}, kOutOfMemory},
                                           good_launch(),
                                           {"cudaGetLastError", {}, kOutOfMemory}});
  EXPECT_EQ(result.rule(), "cuda-out-of-memory");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

TEST(CudaLastError, ASecondFreeIsTheFaultHoweverLateItIsRead) {
  const Diagnosed result = diagnose_steps({allocate(0x70000, 64),
                                           {"cudaFree", {{"devPtr", 0x70000}}},
                                           {"cudaFree", {{"devPtr", 0x70000}}, kInvalidValue},
                                           good_launch(),
                                           {"cudaGetLastError", {}, kInvalidValue}});
  EXPECT_EQ(result.rule(), "cuda-double-free");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

TEST(CudaLastError, AnAllocationThatWasRetriedLeavesAStaleError) {
  const Diagnosed result = diagnose_steps({{"cudaMalloc", {{"size", 128}}, kOutOfMemory},
                                           allocate(0x70000, 64),
                                           {"cudaGetLastError", {}, kOutOfMemory}});
  EXPECT_EQ(result.rule(), "cuda-stale-last-error");
  EXPECT_EQ(result.diagnosis.harmless.size(), 0U);
}

TEST(CudaLastError, AStaleErrorThatTheProgramSurvivesIsNoFault) {
  TraceBuilder trace;
  play(trace, {{"cudaPointerGetAttributes", {}, kInvalidValue},
               good_launch(),
               {"cudaGetLastError", {}, kInvalidValue}});
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "");
}

}  // namespace
}  // namespace gputrace::testing::cuda
