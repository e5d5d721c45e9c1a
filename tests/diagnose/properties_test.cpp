// What must not change a verdict, tried on seeded programs.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "diagnose/thresholds.h"
#include "families/cuda/rule_case.h"
#include "read/call_stream.h"
#include "support/random_program.h"

namespace gputrace::testing {
namespace {

using diagnose::Confidence;
using diagnose::Finding;

constexpr uint32_t kSeeds = 500;

// Each finding's rule, call site and confidence.
std::vector<std::string> verdict_of(const TraceBuilder& trace) {
  const Diagnosed result(trace);
  std::vector<std::string> verdict;
  verdict.reserve(result.diagnosis.findings.size());
  for (const Finding& finding : result.diagnosis.findings) {
    verdict.push_back(fmt::format(
        "{} at {}: {}", finding.rule, finding.culprit ? finding.culprit->call.stack_id : 0,
        finding.reason.confidence == Confidence::kConfirmed ? "confirmed" : "likely"));
  }
  return verdict;
}

std::set<std::string> confirmed_rules(const TraceBuilder& trace) {
  const Diagnosed result(trace);
  std::set<std::string> rules;
  for (const Finding& finding : result.diagnosis.findings) {
    if (finding.reason.confidence == Confidence::kConfirmed) rules.insert(finding.rule);
  }
  return rules;
}

std::string story_of(const TraceBuilder& trace) {
  const Diagnosed result(trace);
  std::string story;
  read::for_each_call(result.run.processes, read::Order::kEffect, [&](const read::Call& call) {
    if (call.thread == 1)
      story += fmt::format("  {} {}: {}\n", call.number, call.name(), call.status);
  });
  for (const Finding& finding : result.diagnosis.findings) {
    story += fmt::format("  {} (call {})\n", finding.message(),
                         finding.culprit ? finding.culprit->call.number : 0);
    for (const diagnose::Consequence& symptom : finding.consequences)
      story +=
          fmt::format("    {} from {}: {}\n", symptom.count, symptom.call.number, symptom.link);
  }
  for (const diagnose::SetAside& harmless : result.diagnosis.harmless)
    story +=
        fmt::format("  {} from {}: {}\n", harmless.count, harmless.first.call.number, harmless.why);
  return story;
}

void expect_same_verdicts(const Recording& recording) {
  for (uint32_t seed = 0; seed < kSeeds && !::testing::Test::HasFailure(); ++seed)
    EXPECT_EQ(verdict_of(random_program(seed, recording)), verdict_of(random_program(seed)))
        << "seed " << seed;
}

void expect_nothing_more_confirmed(const Recording& recording, uint32_t seeds) {
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const TraceBuilder whole = random_program(seed);
    const TraceBuilder other = random_program(seed, recording);
    EXPECT_THAT(confirmed_rules(other), ::testing::IsSubsetOf(confirmed_rules(whole)))
        << "seed " << seed << ":\n"
        << story_of(whole) << "became\n"
        << story_of(other);
  }
}

TEST(Properties, TheProgramsGetEveryKindOfVerdict) {
  std::map<std::string, uint32_t> counts;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    const Diagnosed result(random_program(seed));
    ++counts[result.rule().empty() ? "none" : result.is_confirmed() ? "confirmed" : "likely"];
  }
  for (const char* kind : {"none", "likely", "confirmed"})
    EXPECT_GT(counts[kind], kSeeds / 50) << kind;
}

TEST(Properties, TimeMayBeStretched) {
  for (const uint64_t pause_ms : {300, 100'000}) expect_same_verdicts({.pause_ms = pause_ms});
}

TEST(Properties, KernelsAndVariablesMayBeRenamed) {
  expect_same_verdicts(
      {.kernels = {"gemm_tiled", "gemm_naive", "gemm_fallback"}, .variable = "num_gpu_devices"});
  expect_same_verdicts(
      {.kernels = {"float_to_half", "half_to_float", "k"}, .variable = "cuda_status"});
}

TEST(Properties, AnotherThreadMayDoItsOwnWorkOnAnotherDevice) {
  std::mt19937 random(kSeeds);
  uint64_t at = uint64_t{1} << 44U;
  const auto work = [&]() -> Steps {
    at += 4096;
    const Steps calls = {{"cudaMalloc", {{"devPtr", at}, {"size", 16}}},
                         {"cudaMemset", {{"devPtr", at}, {"count", 16}}},
                         {"cudaStreamQuery", {}, 600},
                         {"cudaDeviceSynchronize"},
                         {"cudaFree", {{"devPtr", at}}}};
    Steps steps(calls.begin(),
                calls.begin() + static_cast<ptrdiff_t>(random() % (calls.size() + 1)));
    for (Step& step : steps) step.thread = 2;
    return steps;
  };
  expect_same_verdicts({.before = {{"cudaSetDevice", {{"device", 1}}, 0, 2}}, .between = work});
}

TEST(Properties, QueriesMayBeAdded) {
  std::mt19937 random(kSeeds);
  const Steps queries = {{"cudaDriverGetVersion"},
                         {"clGetPlatformInfo", {{"platform", 1}, {"param_name", 0x902}}}};
  expect_same_verdicts(
      {.between = [&] { return Steps(random() % 12, queries[random() % queries.size()]); }});
}

TEST(Properties, LosingCallsConfirmsNothing) {
  std::mt19937 random(kSeeds);
  for (const uint32_t one_in : {2, 4, 10})
    expect_nothing_more_confirmed({.is_overwritten = [&] { return random() % one_in == 0; }},
                                  kSeeds);
}

TEST(Properties, ReachingTheCapOnKindsOfFailureConfirmsNothing) {
  const Step probe = {"cuModuleGetGlobal_v2", {{"hmod", 1}}, 500, 2};
  expect_nothing_more_confirmed({.before = Steps(diagnose::kMostWithOwnStatus + 1, probe)}, 20);
}

TEST(Properties, ReachingTheCapOnAwaitedRetriesConfirmsNothing) {
  Steps failures;
  Steps retries;
  for (uint32_t site = 1; site <= 2 * diagnose::kMostWatched; ++site) {
    failures.push_back({"cudaMalloc", {{"size", site * kMiB}}, cuda::kOutOfMemory, 1, site});
    retries.push_back(cuda::allocate(uint64_t{site} << 32U, site * kMiB, site));
  }
  TraceBuilder trace;
  EXPECT_THAT(confirmed_rules(play(trace, failures + retries).exits(0)), ::testing::IsEmpty());
}

}  // namespace
}  // namespace gputrace::testing
