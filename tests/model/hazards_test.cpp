// What no stand-in plays: gaps, untraced functions, threads inside waits, and long runs.
#include <gmock/gmock.h>

#include "families/opencl/steps.h"
#include "share/public_copy.h"

namespace gputrace::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using namespace opencl;

constexpr uint64_t kMemory = uint64_t{1} << 33U;
constexpr uint64_t kFirst = 0x100;
constexpr uint64_t kSecond = 0x200;
constexpr int kOtherQueue = 0x31;
const std::string kRace = "cuda-race-between-streams";

TraceBuilder two_streams() {
  TraceBuilder trace;
  for (const uint64_t stream : {kFirst, kSecond})
    trace.call("cudaStreamCreateWithFlags", {{"pStream", stream}, {"flags", 1}});
  trace.call("cudaMalloc", {{"devPtr", kMemory}, {"size", kMiB}});
  return trace;
}

TraceBuilder& fill(TraceBuilder& trace, uint64_t stream, uint64_t offset = 0) {
  return trace.call("cudaMemsetAsync",
                    {{"devPtr", kMemory + offset}, {"count", 64}, {"stream", stream}});
}

std::string rule_with(const Steps& between) {
  TraceBuilder trace = two_streams();
  play(fill(trace, kFirst), between);
  return Diagnosed(fill(trace.on_thread(1), kSecond).exits(0)).rule();
}

TEST(Hazards, WhateverMayHaveOrderedTwoMeansNoFinding) {
  EXPECT_EQ(rule_with({}), kRace);
  EXPECT_EQ(rule_with({{"cudaFree", {{"devPtr", 0}}}}), kRace);
  EXPECT_EQ(rule_with({fact("unwrapped", {{"symbol", "cuLogsDumpAgain"}})}), kRace);
  EXPECT_EQ(rule_with({fact("unwrapped", {{"symbol", "cuStreamWaitForAll"}})}), "");
  EXPECT_EQ(
      rule_with({fact(
          "module", {{"id", 9}, {"path", "/lib/libcudart.so.99"}, {"soname", "libcudart.so.99"}})}),
      "");
  EXPECT_EQ(rule_with({{"cuStreamWaitValue32_v2", {{"stream", kSecond}}}}), "");
  EXPECT_EQ(rule_with({{"cudaSignalExternalSemaphoresAsync", {{"stream", kFirst}}}}), "");
  EXPECT_EQ(rule_with({{"cudaLaunchKernel",
                        {{"func", list({1, "ncclDevKernel_AllReduce"})}, {"stream", kFirst}}}}),
            "");
  EXPECT_EQ(rule_with({{"cudaStreamSynchronize", {{"stream", kFirst}}, 0, 2}}), "");
  EXPECT_EQ(rule_with({{"cudaIpcOpenEventHandle", {{"event", 5}}},
                       {"cudaStreamWaitEvent", {{"event", 5}, {"stream", kSecond}}}}),
            "");
  // It is a stream whose making was not seen.
  EXPECT_EQ(rule_with({{"cudaEventRecord", {{"event", 5}, {"stream", 0x900}}}}), "");
  for (const int flags : {0, 4}) {
    EXPECT_EQ(rule_with({{"cudaEventCreateWithFlags", {{"event", 5}, {"flags", flags}}},
                         {"cudaIpcGetEventHandle", {{"event", 5}}},
                         {"cudaEventRecord", {{"event", 5}, {"stream", kFirst}}}}),
              flags == 0 ? kRace : "");
  }
}

TEST(Hazards, AWaitOnAnotherThreadOrdersNothingUntilItReturns) {
  TraceBuilder trace = two_streams();
  fill(trace, kFirst).on_thread(2).enter("cudaStreamSynchronize", {{"stream", kFirst}});
  fill(trace.on_thread(1), kSecond).on_thread(2).leave().exits(0);
  EXPECT_TRUE(Diagnosed(trace).is_confirmed());
}

TEST(Hazards, TheLaunchesOfOneGraphRunInTurn) {
  for (const uint64_t second_instance : {8U, 9U}) {
    TraceBuilder trace = two_streams();
    fill(trace.call("cudaStreamBeginCapture", {{"stream", kFirst}}), kFirst)
        .call("cudaStreamEndCapture", {{"stream", kFirst}, {"pGraph", 7}});
    for (const int instance : {8, 9})
      trace.call("cudaGraphInstantiate", {{"pGraphExec", instance}, {"graph", 7}});
    trace.call("cudaGraphLaunch", {{"graphExec", 8}, {"stream", kFirst}})
        .call("cudaGraphLaunch", {{"graphExec", second_instance}, {"stream", kSecond}});
    EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), second_instance == 8 ? "" : kRace);
  }
}

TEST(Hazards, OneAcrossAnAllocationOrAFlagForTheHostIsOnlyLikely) {
  const Step allocation = {"cudaMalloc", {{"devPtr", 2 * kMemory}, {"size", 8}}};
  const Step flag = {"cudaMemsetAsync",
                     {{"devPtr", 3 * kMemory}, {"count", 4}, {"stream", kFirst}}};
  for (const Step& between : {allocation, flag}) {
    TraceBuilder trace = two_streams();
    play(fill(trace.call("cudaMallocHost", {{"ptr", 3 * kMemory}, {"size", 4}}), kFirst),
         {between});
    const Diagnosed result(fill(trace, kSecond).exits(0));
    EXPECT_EQ(result.rule(), kRace);
    EXPECT_FALSE(result.is_confirmed());
  }
}

TEST(Hazards, AreLookedForOnlyAfterTheLastGapOfAnyThread) {
  for (const bool races_again : {false, true}) {
    TraceBuilder trace = two_streams();
    fill(trace, kFirst).on_thread(2).call("cudaGetLastError").overwritten();
    fill(trace.on_thread(1), kSecond).on_thread(2).call("cudaGetLastError");
    if (races_again) fill(fill(trace, kFirst, 64), kSecond, 64);
    const Diagnosed result(trace.exits(0));
    EXPECT_EQ(result.rule(), races_again ? kRace : "");
    EXPECT_THAT(result.diagnosis.not_seen,
                Contains(HasSubstr("only after the last of the missing calls")));
  }
}

// Most of the waits are left out of the copy.
TEST(Hazards, ATrimmedCopyHasThoseOfItsOriginalAndNoOthers) {
  constexpr uint64_t kRounds = 600;
  for (const bool has_race : {false, true}) {
    TraceBuilder trace = two_streams();
    for (uint64_t round = 0; round < kRounds; ++round) {
      fill(trace.from_site(1), kFirst);
      if (!has_race || round != kRounds / 2)
        trace.from_site(2).call("cudaStreamSynchronize", {{"stream", kFirst}});
      fill(trace.from_site(3), kSecond).call("cudaDeviceSynchronize");
    }
    const read::Run run = open_bytes({trace.exits(0).bytes()});
    const auto copy = share::Publisher(run, {}).copy({50, 1});
    EXPECT_LT(copy->run.call_count(), kRounds);
    EXPECT_FALSE(copy->differs_from_original);
    EXPECT_EQ(copy->diagnosis.findings.size(), has_race ? 1U : 0U);
  }
}

std::string rule_of(const Steps& steps) {
  TraceBuilder trace;
  play(trace, device() + Steps{{"clCreateCommandQueue", {{"result", kOtherQueue}}}} + steps);
  return Diagnosed(trace.exits(0)).rule();
}

TEST(Hazards, InAnImageGoByItsPixels) {
  const auto filled = [](int queue, int x, int y) {
    return enqueue("FillImage",
                   {{"command_queue", queue},
                    {"image", kImage},
                    {"origin", list({x, y, 0})},
                    {"region", list({2, 2, 1})}},
                   0);
  };
  EXPECT_EQ(rule_of({image(), filled(kQueue, 0, 0), filled(kOtherQueue, 1, 1)}),
            "cl-race-between-queues");
  EXPECT_EQ(rule_of({image(), filled(kQueue, 0, 1), filled(kOtherQueue, 2, 0)}), "");
}

TEST(Hazards, AKernelThatIsGivenAnOffsetMayBeAtWorkElsewhere) {
  for (const std::string name : {"rounds", "offset"}) {
    const Steps launch = {
        source("kernel void k(global float* x, int " + name + ") { x[0] = 0; }"),
        build(),
        make_kernel("k", 2),
        buffer(),
        {"clSetKernelArg", {{"kernel", kKernel}, {"arg_size", 8}, {"arg_value", raw(kBuffer)}}},
        {"clSetKernelArg",
         {{"kernel", kKernel}, {"arg_index", 1}, {"arg_size", 4}, {"arg_value", raw(40, 4)}}},
        run_kernel(list({128}), nullptr, 0)};
    const Step read = enqueue("ReadBuffer",
                              {{"command_queue", kOtherQueue},
                               {"buffer", kBuffer},
                               {"size", 512},
                               {"ptr", kHost},
                               {"blocking_read", 1}},
                              0);
    EXPECT_EQ(rule_of(launch + Steps{read}), name == "offset" ? "" : "cl-race-between-queues");
  }
}

// Its source is not in the trace.
TEST(Hazards, OfAKernelsPointersOnlyTheOutputRacesWithARead) {
  const auto set = [](int index) {
    return Step{"clSetKernelArg",
                {{"kernel", kKernel},
                 {"arg_index", index},
                 {"arg_size", 8},
                 {"arg_value", raw(kBuffer + static_cast<uint64_t>(index))}}};
  };
  const Steps launch = {make_kernel("k", 2),
                        buffer({{"host_ptr", kHost}}),
                        buffer({{"result", kBuffer + 1}}),
                        set(0),
                        set(1),
                        run_kernel(list({256}), nullptr, 0)};
  for (const int index : {0, 1}) {
    const Step read = enqueue("ReadBuffer",
                              {{"command_queue", kOtherQueue},
                               {"buffer", kBuffer + index},
                               {"size", 1024},
                               {"ptr", kHost},
                               {"blocking_read", 1}},
                              0);
    EXPECT_EQ(rule_of(launch + Steps{read}), index == 0 ? "" : "cl-race-between-queues");
  }
}

TEST(Hazards, ACommandThatWasCancelledOrIsSeenToBePastRacesWithNothing) {
  const auto filled = [](int queue, const Fields& more) {
    return with(
        enqueue("FillBuffer", {{"command_queue", queue}, {"buffer", kBuffer}, {"size", 64}}, 0),
        more);
  };
  for (const int status : {0, -1}) {
    EXPECT_EQ(
        rule_of({buffer(),
                 {"clCreateUserEvent", {{"result", kEvent}}},
                 filled(kQueue, {{"event_wait_list", list({kEvent})}}),
                 filled(kOtherQueue, {}),
                 {"clSetUserEventStatus", {{"event", kEvent}, {"execution_status", status}}}}),
        status == 0 ? "cl-race-between-queues" : "");
  }
  const Step running = {"clGetEventInfo",
                        {{"event", kEvent}, {"param_name", 0x11D3}, {"param_value", raw(1, 4)}}};
  for (const int offset : {0, 64}) {
    EXPECT_EQ(rule_of({buffer(), filled(kQueue, {}),
                       filled(kQueue, {{"offset", offset}, {"event", kEvent}}), running,
                       filled(kOtherQueue, {})}),
              offset == 0 ? "cl-race-between-queues" : "");
  }
}

TEST(Hazards, AreFoundAmongMoreCommandsThanAnOutOfOrderQueueHasLanes) {
  Steps steps = {{"clCreateCommandQueue", {{"properties", 1}, {"result", kQueue}}}, buffer()};
  for (int offset = 0; offset < 100; ++offset)
    steps.push_back(
        enqueue("FillBuffer", {{"buffer", kBuffer}, {"offset", offset}, {"size", 1}}, 0));
  EXPECT_EQ(rule_of(steps), "");
  EXPECT_EQ(rule_of(steps + Steps{steps.back()}), "cl-race-in-out-of-order-queue");
}

TEST(Hazards, SharedVirtualMemoryIsFreedAtOnceAndABufferIsNot) {
  const Step allocate = {"clSVMAlloc", {{"size", 64}, {"result", kMemory}}};
  const Step use = enqueue("SVMMemFill", {{"svm_ptr", kMemory}, {"size", 64}}, 0);
  const Step free = {"clSVMFree", {{"svm_pointer", kMemory}}};
  EXPECT_EQ(rule_of({allocate, use, free}), "cl-svm-freed-in-use");
  EXPECT_EQ(rule_of({allocate, use, {"clFinish", {{"command_queue", kQueue}}}, free}), "");
  EXPECT_EQ(rule_of({allocate, use, enqueue("SVMFree", {{"svm_pointers", list({kMemory})}}, 0)}),
            "");
  EXPECT_EQ(rule_of({buffer(),
                     enqueue("FillBuffer", {{"buffer", kBuffer}, {"size", 64}}, 0),
                     {"clReleaseMemObject", {{"memobj", kBuffer}}}}),
            "");
}

TEST(Hazards, ABufferThatMayHaveBeenWrittenIsNotCalledUnwritten) {
  const Step read = enqueue(
      "ReadBuffer", {{"buffer", kBuffer}, {"size", 64}, {"ptr", kHost}, {"blocking_read", 1}}, 0);
  EXPECT_EQ(diagnose_steps(device() + Steps{buffer(), read}).rule(), "cl-buffer-never-written");
  EXPECT_EQ(
      diagnose_steps(
          device() +
          Steps{buffer(),
                enqueue("MapBuffer",
                        {{"buffer", kBuffer}, {"map_flags", 1}, {"size", 64}, {"blocking_map", 1}},
                        0),
                read})
          .rule(),
      "");
  const Steps read_only = {
      make_kernel("clear", 1),
      buffer({{"flags", 4}}),
      {"clSetKernelArg", {{"kernel", kKernel}, {"arg_size", 8}, {"arg_value", raw(kBuffer)}}},
      run_kernel(list({256}), nullptr, 0),
      read};
  EXPECT_EQ(diagnose_steps(device() + read_only).rule(), "");
  const Step refused = enqueue("FillBuffer", {{"buffer", kBuffer}, {"size", 64}}, kNoResources);
  EXPECT_NE(diagnose_steps(device() + Steps{buffer(), refused, read}).rule(),
            "cl-buffer-never-written");
}

}  // namespace
}  // namespace gputrace::testing
