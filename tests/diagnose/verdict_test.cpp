#include <gmock/gmock.h>

#include <csignal>

#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using ::testing::HasSubstr;

constexpr int kOutOfMemory = 2;
constexpr int kNotReady = 600;

Fields launch(const char* kernel, int grid, int block) {
  return {{"func", list({0x400, kernel})},
          {"gridDim", list({grid, 1, 1})},
          {"blockDim", list({block, 1, 1})}};
}

TEST(Culprit, BlamesTheIgnoredAllocationNotTheLaterCopy) {
  TraceBuilder trace;
  trace.call("cudaMalloc", {{"devPtr", 0}, {"size", 1 << 30}}, kOutOfMemory)
      .call("cudaMalloc", {{"devPtr", 0x7000}, {"size", 64}});
  const Diagnosed result(
      trace.call("cudaMemcpy", {{"dst", 0}, {"src", 0x5000000000}, {"count", 64}}, 1).exits(1));
  EXPECT_EQ(result.culprit(), "cudaMalloc");
  ASSERT_EQ(result.diagnosis.findings.size(), 1U);
  EXPECT_EQ(result.diagnosis.findings[0].consequences.at(0).call.name(), "cudaMemcpy");
}

TEST(Culprit, FollowsAnUninitialisedHandleToItsFailedCreation) {
  TraceBuilder trace;
  trace.call("cublasCreate_v2", {{"handle", 0xdead}}, 3)
      .enter("cublasSetStream_v2", {{"handle", 0xdead}});
  EXPECT_EQ(Diagnosed(trace.ending("signal", {{"signal", SIGSEGV}})).culprit(), "cublasCreate");
}

TEST(Culprit, HostDataAtALowAddressIsNoOffsetFromAFailedAllocation) {
  const auto findings_of = [](uint64_t destination) {
    TraceBuilder trace;
    trace.call("cudaMalloc", {{"devPtr", 0x7000'0000'0000}, {"size", 256}})
        .call("cudaMalloc", {{"size", uint64_t{1} << 40U}}, kOutOfMemory)
        .call("cudaMemcpy", {{"dst", destination}, {"src", 0x601000}, {"count", 512}, {"kind", 1}},
              1);
    return Diagnosed(trace.exits(1)).diagnosis.findings.size();
  };
  EXPECT_EQ(findings_of(0x7000'0000'0000), 2U);
  EXPECT_EQ(findings_of(0x1000), 1U);
}

TEST(Culprit, AnAllocationThatWasRetriedIsHarmless) {
  TraceBuilder trace;
  trace.from_site(1)
      .call("cudaMalloc", {{"size", 4096}}, kOutOfMemory)
      .call("cudaGetLastError", {}, kOutOfMemory);
  trace.call("cudaFree", {{"devPtr", 0x7000}})
      .call("cudaMalloc", {{"devPtr", 0x7000}, {"size", 4096}});
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "");
}

TEST(Culprit, TheLastFailureOfARetryLoopIsBlamedNotItsFirst) {
  TraceBuilder trace;
  trace.from_site(1);
  for (int round = 0; round < 100; ++round)
    trace.call("cudaMalloc", {{"size", 1}}, kOutOfMemory)
        .call("cudaMalloc", {{"devPtr", 0x7000}, {"size", 1}});
  const Diagnosed result(trace.call("cudaMalloc", {{"size", 77}}, kOutOfMemory).exits(1));
  ASSERT_EQ(result.culprit(), "cudaMalloc");
  EXPECT_EQ(result.diagnosis.culprit()->call["size"].number(), 77U);
}

TEST(Culprit, PollsAndFailuresInsideASuccessAreHarmless) {
  TraceBuilder trace;
  trace.enter("cudaMalloc", {{"devPtr", 0x7000}}).call("cuMemAlloc_v2", {}, kOutOfMemory).leave();
  const Diagnosed result(trace.call("cudaStreamQuery", {}, kNotReady).exits(1));
  EXPECT_EQ(result.rule(), "");
  EXPECT_EQ(result.diagnosis.nested_failures, 1U);
}

TEST(Culprit, OfNestedFailuresTheOutermostIsBlamed) {
  TraceBuilder trace;
  const Diagnosed result(trace.enter("cudaMalloc")
                             .call("cuMemAlloc_v2", {}, kOutOfMemory)
                             .leave(kOutOfMemory)
                             .exits(1));
  ASSERT_EQ(result.culprit(), "cudaMalloc");
  EXPECT_EQ(result.diagnosis.findings[0].inner_failures.at(0).name(), "cuMemAlloc");
}

TEST(Culprit, ErrorsDuringCleanUpDoNotHideTheCause) {
  TraceBuilder trace;
  trace.call("cudaStreamCreate", {}, kOutOfMemory)
      .call("cudaFree", {{"devPtr", 0x9000}}, 1)
      .call("cudaEventDestroy", {{"event", 0x10}}, 400);
  EXPECT_EQ(Diagnosed(trace.exits(1)).culprit(), "cudaStreamCreate");
}

TEST(Culprit, ALaunchThatWasNeverRetriedIsAFaultEvenAfterExitZero) {
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", launch("blur", 1, 2048), 9)
      .call("cudaLaunchKernel", launch("sum", 1, 32));
  const Diagnosed result(trace.exits(0));
  EXPECT_EQ(result.culprit(), "cudaLaunchKernel");
  EXPECT_THAT(result.message(), HasSubstr("blur"));
}

TEST(Culprit, ALaunchRetriedWithASmallerBlockIsHarmless) {
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", launch("blur", 1, 2048), 9)
      .call("cudaLaunchKernel", launch("blur", 2, 1024));
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "");
}

TEST(Culprit, ABusyProgramThatIsKilledInsideACallIsNotBlamed) {
  TraceBuilder trace;
  trace.from_site(1);
  for (int round = 0; round < 10; ++round) trace.call("cudaDeviceSynchronize");
  EXPECT_EQ(Diagnosed(trace.enter("cudaDeviceSynchronize")).culprit(), "");
  EXPECT_EQ(Diagnosed(trace.wait_ms(60'000).ending("signal", {{"signal", SIGINT}})).rule(),
            "stuck-in-call");
}

TEST(Culprit, IndependentFaultsEachGetAFindingAndRepeatsAreCounted) {
  TraceBuilder trace;
  for (int round = 0; round < 3; ++round)
    trace.call("clCreateKernel", {{"program", 0x10}, {"kernel_name", "gemm"}}, -5);
  const Diagnosed result(trace.call("clCreateBuffer", {{"context", 0x20}}, -61).exits(0));
  ASSERT_EQ(result.diagnosis.findings.size(), 2U);
  EXPECT_THAT(result.message(), HasSubstr("3 times"));
  EXPECT_EQ(result.diagnosis.findings[1].rule, "cl-buffer-size-zero");
}

TEST(Culprit, TheProcessThatFailedFirstIsNamed) {
  const std::string late =
      TraceBuilder(1).wait_ms(50).call("cudaMalloc", {}, kOutOfMemory).exits(1).bytes();
  const std::string early =
      TraceBuilder(2).call("cudaMalloc", {}, kOutOfMemory).wait_ms(90).exits(1).bytes();
  EXPECT_EQ(Diagnosed(std::vector{late, early}).diagnosis.culprit()->call.process->pid(), 2U);
}

TEST(Culprit, AStatusIsNamedByTheReleaseThatReturnedIt) {
  EXPECT_THAT(Diagnosed(TraceBuilder().release("cudart", 902).call("cudaMemset", {}, 11).exits(1))
                  .message(),
              HasSubstr("cudaErrorInvalidValue (11)"));
  EXPECT_THAT(Diagnosed(TraceBuilder().call("cudaMemset", {}, 1).exits(1)).message(),
              HasSubstr("cudaErrorInvalidValue (1)"));
}

TEST(Culprit, ADeviceThatRunsOutWhileInUseLosesWorkAndOneThatNeverAnsweredDoesNot) {
  const auto culprit_with = [](const Fields& device) {
    return Diagnosed(TraceBuilder()
                         .fact("opencl_device", device)
                         .call("clCreateCommandQueue", {{"result", 0x90}})
                         .call("clGetDeviceInfo", {{"device", 0xd0}}, -5)
                         .exits(0))
        .culprit();
  };
  EXPECT_EQ(culprit_with({{"handle", 0xd0}, {"max_work_group_size", 256}}), "clGetDeviceInfo");
  EXPECT_EQ(culprit_with({{"handle", 0xd0}}), "");
}

}  // namespace
}  // namespace gputrace::testing
