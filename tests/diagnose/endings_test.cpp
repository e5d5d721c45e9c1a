#include <gmock/gmock.h>

#include <csignal>

#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

using ::testing::HasSubstr;

Diagnosed ended_by(TraceBuilder& trace, int signal, Fields fields = {}) {
  fields.emplace_back("signal", signal);
  return Diagnosed(trace.ending("signal", fields));
}

TraceBuilder after(const Steps& steps) {
  TraceBuilder trace;
  return play(trace, steps);
}

Steps held_back() {
  return device() + Steps{in_context("clCreateUserEvent", {{"result", kEvent}}),
                          enqueue("MarkerWithWaitList", {{"event_wait_list", list({kEvent})}}, 0)};
}

Diagnosed stopped_in_finish(const Steps& steps, uint64_t lost_calls = 0,
                            uint64_t waited_ms = 61'000) {
  TraceBuilder trace = after(steps);
  trace.dropped(lost_calls).enter("clFinish", {{"command_queue", kQueue}}).wait_ms(waited_ms);
  return ended_by(trace, SIGTERM);
}

TEST(Hang, NamesTheUserEventThatNothingCompleted) {
  const Diagnosed result = stopped_in_finish(held_back(), 0, 1);
  EXPECT_EQ(result.rule(), "cl-user-event-never-completed");
  EXPECT_TRUE(result.is_confirmed());
  EXPECT_THAT(result.message(), HasSubstr("holds up clEnqueueMarkerWithWaitList"));
}

TEST(Hang, IsNotLaidOnAnEventThatWasCompleted) {
  const Step complete = {"clSetUserEventStatus", {{"event", kEvent}}};
  EXPECT_EQ(stopped_in_finish(held_back() + Steps{complete}).rule(), "stuck-in-call");
}

TEST(Hang, OnAUserEventIsOnlyLikelyIfCallsWereLost) {
  EXPECT_FALSE(stopped_in_finish(held_back(), 5).is_confirmed());
}

TEST(Hang, ComesSecondToWorkThatWasLostBeforeIt) {
  const Diagnosed result = stopped_in_finish(device() + Steps{buffer({}, kNoMemory)});
  ASSERT_EQ(result.diagnosis.findings.size(), 2U);
  EXPECT_EQ(result.culprit(), "clCreateBuffer");
}

TEST(Hang, NamesTheCudaKernelThatItWaitsFor) {
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", {{"func", list({0x400, "_Z4spinPi"})}})
      .enter("cudaDeviceSynchronize");
  const Diagnosed result = ended_by(trace.wait_ms(61'000), SIGINT);
  EXPECT_EQ(result.culprit(), "cudaDeviceSynchronize");
  EXPECT_THAT(result.message(), HasSubstr("kernel \"spin\""));
}

// The second stream waits for what `first` put in the first.
TraceBuilder two_streams(const Step& first) {
  TraceBuilder trace;
  return play(trace, {{"cudaSetDevice"},
                      {"cudaStreamCreateWithFlags", {{"pStream", 0x10}, {"flags", 1}}},
                      {"cudaStreamCreateWithFlags", {{"pStream", 0x20}, {"flags", 1}}},
                      with(first, {{"stream", 0x10}}),
                      {"cudaEventRecord", {{"event", 0x30}, {"stream", 0x10}}},
                      {"cudaStreamWaitEvent", {{"stream", 0x20}, {"event", 0x30}}},
                      {"cudaEventRecord", {{"event", 0x40}, {"stream", 0x20}}}});
}

TEST(Hang, FollowsEventsFromStreamToStreamDownToTheKernel) {
  TraceBuilder trace = two_streams({"cudaLaunchKernel", {{"func", list({0x400, "_Z4spinPi"})}}});
  trace.enter("cudaEventSynchronize", {{"event", 0x40}}).wait_ms(61'000);
  EXPECT_THAT(
      ended_by(trace, SIGINT).message(),
      ::testing::ContainsRegex("waits for the event of cudaEventRecord.*cudaStreamWaitEvent "
                               "made that wait for the event of .*kernel \"spin\""));
}

TEST(Hang, NamesAHostFunctionThatHoldsTheStream) {
  TraceBuilder trace = two_streams({"cudaLaunchHostFunc"});
  trace.enter("cudaStreamSynchronize", {{"stream", 0x20}}).wait_ms(61'000);
  EXPECT_THAT(ended_by(trace, SIGINT).message(), HasSubstr("is held up by cudaLaunchHostFunc"));
}

TEST(Hang, MayBeAPollThatNeverSucceeds) {
  TraceBuilder trace = two_streams({"cudaLaunchKernel", {{"func", list({0x400, "_Z4spinPi"})}}});
  for (int poll = 0; poll < 7; ++poll)
    trace.from_site(1).call("cudaEventQuery", {{"event", 0x40}}, 600).wait_ms(10'000);
  TraceBuilder finished = trace;
  EXPECT_THAT(ended_by(trace, SIGINT).message(),
              ::testing::ContainsRegex("never found the work finished.*kernel \"spin\""));
  EXPECT_EQ(ended_by(finished.call("cudaEventQuery", {{"event", 0x40}}), SIGINT).rule(), "");
}

TEST(Hang, OnACallbackIsLaidOnAQueueThatNothingFlushed) {
  const auto rule_with = [](const Steps& flush) {
    TraceBuilder trace = after(device() +
                               Steps{in_context("clCreateUserEvent", {{"result", kEvent}}),
                                     enqueue("MarkerWithWaitList", {{"event", kEvent + 1}}, 0),
                                     {"clSetEventCallback", {{"event", kEvent + 1}}}} +
                               flush);
    trace.enter("clWaitForEvents", {{"num_events", 1}, {"event_list", list({kEvent})}});
    return ended_by(trace.wait_ms(61'000), SIGINT).rule();
  };
  EXPECT_EQ(rule_with({}), "cl-queue-never-flushed");
  EXPECT_EQ(rule_with({{"clFlush", {{"command_queue", kQueue}}}}), "cl-user-event-never-completed");
}

TEST(Hang, AStopWithinAMinuteIsAnInterruptionThatNamesTheWait) {
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", {{"func", list({0x400, "_Z4spinPi"})}});
  const Diagnosed result = ended_by(trace.enter("cudaDeviceSynchronize").wait_ms(59'000), SIGINT);
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.leads, ::testing::ElementsAre(HasSubstr("kernel \"spin\"")));
}

TEST(Hang, MustLastFarLongerThanThatWaitEverDid) {
  const auto rule_after = [](uint64_t waited_ms) {
    TraceBuilder trace;
    trace.from_site(1).enter("cudaDeviceSynchronize").wait_ms(50'000).leave();
    return ended_by(trace.enter("cudaDeviceSynchronize").wait_ms(waited_ms), SIGINT).rule();
  };
  EXPECT_EQ(rule_after(400'000), "");
  EXPECT_EQ(rule_after(600'000), "stuck-in-call");
}

TEST(Hang, OnAUserEventTakesAMinuteIfAnotherThreadCouldCompleteIt) {
  const Steps steps = Steps{{"clGetPlatformIDs", {}, 0, 2}} + held_back();
  EXPECT_EQ(stopped_in_finish(steps, 0, 2000).rule(), "");
  EXPECT_EQ(stopped_in_finish(steps).rule(), "cl-user-event-never-completed");
}

TEST(Hang, IsSeenWhenTheProgramsOwnWatchdogGivesUp) {
  TraceBuilder trace;
  trace.enter("cudaDeviceSynchronize").wait_ms(61'000).on_thread(2);
  EXPECT_EQ(Diagnosed(TraceBuilder(trace).exits(1)).rule(), "stuck-in-call");
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "");
}

TEST(Death, InsideACallGivesItsArguments) {
  TraceBuilder trace;
  const Diagnosed result = ended_by(trace.enter("cudaMalloc", {{"size", 777}}), SIGABRT);
  EXPECT_EQ(result.rule(), "died-inside-call");
  EXPECT_FALSE(result.is_confirmed());
  EXPECT_THAT(result.message(), HasSubstr("size = 777"));
}

TEST(Death, InTheCleanUpAfterAFailureIsLaidOnThatFailure) {
  TraceBuilder trace =
      after(device() +
            Steps{buffer({}, kNoMemory), {"clReleaseCommandQueue", {{"command_queue", kQueue}}}});
  trace.enter("clFinish", {{"command_queue", kQueue}});
  EXPECT_EQ(ended_by(trace, SIGSEGV).culprit(), "clCreateBuffer");
}

TEST(Death, OnAnArgumentThatOtherDriversRefuseGetsThatReason) {
  TraceBuilder trace = after(device({{"max_allocation_bytes", 1024}}));
  trace.enter("clCreateBuffer", {{"context", kContext}, {"size", 2048}});
  EXPECT_EQ(ended_by(trace, SIGABRT).rule(), "cl-buffer-too-large");
}

TEST(Death, OnAnotherThreadIsNotLaidOnTheCall) {
  TraceBuilder trace;
  EXPECT_EQ(ended_by(trace.enter("cudaMalloc").on_thread(2), SIGSEGV).rule(), "");
}

TEST(Death, InACopysHostMemoryIsToldByItsAddress) {
  const auto crashed = [](const Fields& where) {
    TraceBuilder trace;
    trace.call("cudaMalloc", {{"devPtr", 0x7000000}, {"size", 8192}});
    trace.enter("cudaMemcpy", {{"dst", kHost}, {"src", 0x7000000}, {"count", 8192}, {"kind", 2}});
    return ended_by(trace, SIGSEGV, where);
  };
  EXPECT_EQ(crashed({{"address", kHost + 8191}}).rule(), "bad-host-memory");
  EXPECT_THAT(crashed({{"address", kHost + 4096}}).message(), HasSubstr("offset 4,096"));
  EXPECT_EQ(crashed({{"address", kHost + 8192}}).rule(), "died-inside-call");
  EXPECT_EQ(crashed({}).rule(), "died-inside-call");
}

TraceBuilder on_jetson(uint64_t held_bytes) {
  return after(
      {fact("system", {{"l4t", "R32"}, {"memory_bytes", 4 * kGiB}, {"available_bytes", 2 * kGiB}}),
       {"cudaMalloc", {{"devPtr", 0x7000}, {"size", held_bytes}}}});
}

TEST(Kill, IsLaidOnHostMemoryWhenTheDeviceHadTakenIt) {
  const Diagnosed result(on_jetson(2 * kGiB).enter("cudaDeviceSynchronize"));
  EXPECT_EQ(result.rule(), "host-memory-exhausted");
  EXPECT_EQ(result.culprit(), "");
  EXPECT_FALSE(result.is_confirmed());
  EXPECT_THAT(result.message(), HasSubstr("held 2,147,483,648 bytes"));
}

TEST(Kill, WithMemoryToSpareOrNoFiguresIsNoFault) {
  EXPECT_EQ(Diagnosed(on_jetson(kGiB)).rule(), "");
  EXPECT_EQ(Diagnosed(on_jetson(2 * kGiB).exits(0)).rule(), "");
  EXPECT_EQ(Diagnosed(TraceBuilder().call("cudaMalloc", {{"size", 2 * kGiB}})).rule(), "");
}

TEST(Kill, IsConfirmedByWhatTheLauncherSaw) {
  TraceBuilder launcher;
  launcher.fact("launch", {})
      .fact("wait", {{"status", SIGKILL}, {"oom_kills", 1}, {"peak_bytes", 2 * kGiB}});
  const Diagnosed result(std::vector{on_jetson(64).bytes(), launcher.bytes()});
  EXPECT_EQ(result.rule(), "host-memory-exhausted");
  EXPECT_TRUE(result.is_confirmed());
}

TEST(SilentExit, BlamesNothingButNamesTheLastCall) {
  const Diagnosed result(TraceBuilder().call("cudaDeviceSynchronize").wait_ms(3).exits(1));
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.notes, ::testing::Contains(::testing::ContainsRegex(
                                          "cudaDeviceSynchronize.*, which succeeded 3 ms before")));
}

}  // namespace
}  // namespace gputrace::testing::opencl
