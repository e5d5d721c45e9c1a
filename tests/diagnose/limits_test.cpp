// A limit that was reached is told, and nothing that rests on it is claimed.

#include <gmock/gmock.h>

#include <csignal>
#include <cstring>

#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using format::Limit;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr int kInvalidValue = 1;
constexpr int kIllegalAddress = 700;

template <class Change>
Diagnosed with_header(const TraceBuilder& trace, Change change) {
  std::string bytes = trace.bytes();
  format::FileHeader header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  change(header);
  std::memcpy(bytes.data(), &header, sizeof header);
  return Diagnosed(std::vector{bytes});
}

Diagnosed having_reached(Limit limit, const TraceBuilder& trace) {
  return with_header(trace, [&](format::FileHeader& header) { header.limits = bit_of(limit); });
}

TraceBuilder& launch(TraceBuilder& trace, uint32_t site) {
  return trace.from_site(site).call("cudaLaunchKernel", {{"func", list({0x400, "step"})}});
}

TEST(RecorderLimits, EachHasASentenceOfItsOwn) {
  TraceBuilder trace;
  trace.overwritten().call("cudaDeviceSynchronize").exits(0);
  std::set<std::vector<std::string>> seen = {Diagnosed(trace).diagnosis.not_seen};
  for (unsigned limit = 0; limit <= static_cast<unsigned>(Limit::kFunctions); ++limit) {
    const Diagnosed result = having_reached(static_cast<Limit>(limit), trace);
    EXPECT_TRUE(seen.insert(result.diagnosis.not_seen).second) << limit;
  }
}

TEST(RecorderLimits, APointerIsNotCalledForeignOnceObjectsAreLost) {
  TraceBuilder trace;
  trace.overwritten().call("cudaFree", {{"devPtr", 0x7000}}, kInvalidValue).exits(1);
  EXPECT_THAT(Diagnosed(trace).message(), HasSubstr("in no allocation"));
  EXPECT_THAT(having_reached(Limit::kObjects, trace).message(), Not(HasSubstr("in no allocation")));
}

TEST(ViewerLimits, APointerThatWasFreedLongAgoIsNotConfirmedAsForeign) {
  const auto freed_again_after = [](uint64_t count) {
    TraceBuilder trace;
    trace.from_site(1);
    for (uint64_t address = 0x1000; address <= count * 0x1000; address += 0x1000)
      trace.call("cudaMalloc", {{"devPtr", address}, {"size", 8}})
          .call("cudaFree", {{"devPtr", address}});
    return Diagnosed(trace.call("cudaFree", {{"devPtr", 0x1000}}, kInvalidValue).exits(1));
  };
  EXPECT_TRUE(freed_again_after(100).is_confirmed());
  const Diagnosed late = freed_again_after(20'100);
  EXPECT_FALSE(late.is_confirmed());
  EXPECT_THAT(late.diagnosis.not_seen, Contains(HasSubstr("more released objects")));
}

TEST(ViewerLimits, TheNewestUnfinishedWorkStaysSuspect) {
  TraceBuilder trace;
  for (uint32_t site = 1; site <= 10'000; ++site) launch(trace, site);
  const Diagnosed result(trace.call("cudaDeviceSynchronize", {}, kIllegalAddress).exits(1));
  EXPECT_EQ(result.diagnosis.findings.at(0).suspects.back().call.number, 10'000U);
  EXPECT_THAT(result.diagnosis.not_seen, Contains(HasSubstr("unfinished work")));
}

TEST(ViewerLimits, SoManyKindsOfFailureOrStuckThreadsAreTold) {
  TraceBuilder failures;
  for (uint32_t site = 1; site <= 2100; ++site)
    failures.from_site(site).call("cudaSetDevice", {}, kInvalidValue);
  EXPECT_THAT(Diagnosed(failures.exits(0)).diagnosis.not_seen,
              Contains(HasSubstr("kinds of failure")));

  TraceBuilder threads;
  for (uint32_t thread = 1; thread <= 300; ++thread)
    threads.on_thread(thread).enter("cudaDeviceSynchronize");
  EXPECT_THAT(Diagnosed(threads.exits(0)).diagnosis.not_seen,
              Contains(HasSubstr("threads inside calls")));
}

TEST(OwnHarm, AProcessThatVanishedInOurSystemCallNeedsAFilterToBeOurs) {
  TraceBuilder trace;
  trace.call("cudaDeviceSynchronize");
  const auto vanished = [&](uint32_t state) {
    return with_header(trace, [&](format::FileHeader& header) {
      header.own_system_calls = 1;
      header.state = state;
    });
  };
  EXPECT_THAT(vanished(0).diagnosis.findings, IsEmpty());
  const Diagnosed filtered = vanished(bit_of(format::State::kMayBeFiltered));
  EXPECT_EQ(filtered.rule(), "gputrace-hit-seccomp-filter");
  EXPECT_FALSE(filtered.is_confirmed());
}

TEST(OwnHarm, AHandlerThatExitsWhereverItFindsTheThreadIsTheProgramsOwn) {
  TraceBuilder trace;
  trace.call("cudaDeviceSynchronize");
  TraceBuilder crash = trace;
  EXPECT_EQ(Diagnosed(trace.ending("exit", {{"status", 1}, {"in_tracer", 1}})).rule(), "");
  EXPECT_EQ(Diagnosed(crash.ending("signal", {{"signal", SIGSEGV}, {"in_tracer", 1}})).rule(),
            "gputrace-crashed");
}

TEST(OwnHarm, ACrashInTheCuptiThatWeLoadedIsNotTheCallsFault) {
  TraceBuilder trace;
  trace.module("/opt/libcupti.so.13", "libcupti.so.13").enter("cuInit");
  trace.fact("signal", {{"signal", SIGSEGV}, {"system_thread", 101}, {"stack", list({1, 0x100})}});
  EXPECT_NE(Diagnosed(trace).rule(), "gputrace-crashed");
  const Diagnosed result(trace.fact("tracer_module", {{"module", 1}}));
  EXPECT_EQ(result.rule(), "gputrace-crashed");
  EXPECT_THAT(result.diagnosis.findings.at(0).reason.help, HasSubstr("GPUTRACE_CUPTI=0"));
}

}  // namespace
}  // namespace gputrace::testing
