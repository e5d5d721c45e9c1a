#include "share/public_copy.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "model/activity.h"
#include "model/launch.h"
#include "read/call_stream.h"
#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

constexpr int kOutOfMemory = 2;
constexpr int kIllegalAddress = 700;

struct Copied {
  explicit Copied(const TraceBuilder& trace, uint64_t most_calls = UINT64_MAX)
      : original(trace), copy(share::Publisher(original.run, {}).copy({most_calls})) {}

  [[nodiscard]] bool holds(std::string_view text) const {
    return copy->run.files.front()->file().view().find(text) != std::string_view::npos;
  }
  [[nodiscard]] std::string message() const { return copy->diagnosis.findings.at(0).message(); }

  Diagnosed original;
  std::unique_ptr<share::PublicCopy> copy;
};

TraceBuilder run_by(const char* user) { return TraceBuilder().fact("process", {{"user", user}}); }

Fields launch(const char* kernel) {
  return {
      {"func", list({0x400, kernel})}, {"gridDim", list({1, 1, 1})}, {"blockDim", list({1, 1, 1})}};
}

void add_routine(TraceBuilder& trace, int turns) {
  for (int turn = 0; turn < turns; ++turn) {
    trace.from_site(1).enter("cudaMalloc", {{"devPtr", 0x9000}, {"size", 16}});
    trace.from_site(2).call("cuCtxGetCurrent").leave();
    trace.from_site(3).call("cudaFree", {{"devPtr", 0x9000}});
  }
  trace.from_site(0);
}

TEST(PublicCopy, RedactsFactsAndNotesThatItHasNeverHeardOf) {
  TraceBuilder trace = run_by("someone");
  trace.fact("novelty", {{"deep", list({group({{"path", "/home/caroline/x"}})})},
                         {"board_serial", "0324218"}});
  trace.fact("variable", {{"name", "HUB_TOKEN"}, {"value", "letmein"}});
  const Copied result(trace.call("cudaFree", {{"remark", "ask caroline"}}).exits(0));
  for (const char* secret : {"caroline", "0324218", "letmein"})
    EXPECT_FALSE(result.holds(secret)) << secret;
  EXPECT_TRUE(result.holds("ask <user"));
}

TEST(PublicCopy, BlanksTheUuidThatAQueryReturned) {
  constexpr int kDeviceUuid = 0x106a;
  TraceBuilder trace;
  trace.call("clGetDeviceInfo",
             {{"param_name", kDeviceUuid}, {"param_value", raw(0x8182838485868788)}});
  EXPECT_FALSE(Copied(trace).holds("\x88\x87\x86\x85"));
}

TEST(PublicCopy, KeepsThePointersOfAnArrayAndNothingBesideThem) {
  // each(Functor, std::array<char*, 2>)
  Fields fields = launch("_Z4each7FunctorSt5arrayIPcLm2EE");
  fields.emplace_back("stack_words", list({0, 0x7f1112131415}));
  fields.emplace_back(
      "arrays", list({list({0, 0x7f2122232425, 0}), list({1, 0x7f3132333435, 0x7f4142434445})}));
  const Copied result(TraceBuilder().call("cudaLaunchKernel", fields));
  EXPECT_FALSE(result.holds("\x25\x24\x23\x22"));
  EXPECT_FALSE(result.holds("\x45\x44\x43\x42"));
  std::vector<model::PassedValue> passed;
  read::for_each_call(result.copy->run.processes, read::Order::kEntry, [&](const read::Call& call) {
    passed = model::passed_values(call, call["func"].item(1).text());
  });
  EXPECT_EQ(passed.at(1).held_pointers, (std::array<uint64_t, 8>{0x7f1112131415, 0x7f3132333435}));
}

TEST(PublicCopy, AMangledNameStaysReadable) {
  TraceBuilder trace = run_by("caroline");
  trace.call("cudaLaunchKernel", launch("_ZN8caroline4blurEv"));
  const Copied result(trace.call("cudaDeviceSynchronize", {}, kIllegalAddress).exits(1));
  EXPECT_EQ(result.copy->diagnosis.culprit()->kernel, "<user>::blur()");
}

TEST(PublicCopy, KeepsOnlyTheSourceThatAnErrorCitesAlsoInTheLog) {
  TraceBuilder trace;
  trace.call("clCreateProgramWithSource",
             {{"count", 1},
              {"strings", list({"int warned_of;\n#line 40\nint\tbroken;\nint other;\n"})},
              {"result", 0x10}});
  trace.call("clBuildProgram",
             {{"program", 0x10},
              {"build_log",
               "<source>:1:5: warning: unused\n    1 | int warned_of;\n<source>:40:5: error: "
               "bad\nint     broken;\n"
               "util.h:41:1: error: worse\n"}},
             -11);
  const Copied result(trace.exits(1));
  EXPECT_TRUE(result.holds("\n#line 40\nint\tbroken;\n\n"));
  EXPECT_TRUE(result.holds("int     broken;"));
  EXPECT_FALSE(result.holds("warned_of"));
  EXPECT_FALSE(result.holds("int other"));
}

TEST(PublicCopy, WithholdsCudaSourceAndHeadersAsItDoesOpenCls) {
  TraceBuilder trace;
  trace.call("nvrtcCreateProgram", {{"prog", 0x10},
                                    {"src", "int formula;\nint broken = gain;\n"},
                                    {"name", "mix.cu"},
                                    {"numHeaders", 1},
                                    {"headers", list({"int coefficients;\n"})},
                                    {"includeNames", list({"tables.h"})}});
  trace.call(
      "nvrtcCompileProgram",
      {{"prog", 0x10}, {"build_log", "mix.cu(2): error: identifier \"gain\" is undefined\n"}}, 6);
  const Copied result(trace.exits(1));
  EXPECT_TRUE(result.holds("int broken = gain;"));
  for (const char* hidden : {"formula", "coefficients"})
    EXPECT_FALSE(result.holds(hidden)) << hidden;
}

std::vector<model::Activity> activity_of(const read::Run& run) {
  std::vector<model::Activity> all;
  model::for_each_activity(*run.processes.front(), [&](const auto& one) { all.push_back(one); });
  return all;
}

TEST(PublicCopy, KeepsWhatTheGpuDidUnderRedactedNames) {
  TraceBuilder trace = run_by("caroline");
  trace.call("cudaLaunchKernel", launch("k"));
  trace.activity(format::ActivityKind::kKernel, "_ZN8caroline4blurEv", 700);
  trace.call("cudaMemcpy").activity(format::ActivityKind::kCopy, "", 900, 4096);
  const Copied result(trace.exits(0));
  const auto before = activity_of(result.original.run);
  const auto after = activity_of(result.copy->run);
  const auto fields = [](const model::Activity& one) {
    return std::tie(one.kind, one.start_ns, one.end_ns, one.bytes, one.device, one.stream,
                    one.thread, one.call_number, one.outermost_call);
  };
  ASSERT_EQ(after.size(), 2U);
  EXPECT_TRUE(std::ranges::equal(before, after, {}, fields, fields));
  EXPECT_EQ(after.front().name, "<user>::blur()");
  EXPECT_FALSE(result.holds("caroline"));
}

TEST(PublicCopy, ListsOrLeavesOutTheTextOfFactsAndNotesThatItHasNeverHeardOf) {
  TraceBuilder trace;
  trace.fact("novelty", {{"deep", list({group({{"where", "/vault/qzx/report.dat"}})})},
                         {"flood", std::string(5000, 'w')}});
  const Copied result(trace.call("cudaFree", {{"remark", "plover and xyzzy"}}).exits(0));
  for (const char* hidden : {"vault", "qzx", "wwww"}) EXPECT_FALSE(result.holds(hidden)) << hidden;
  const share::Listing listed = {{share::Piece::kText, {"plover and xyzzy"}},
                                 {share::Piece::kFile, {"report.dat"}}};
  share::Listing unseen = result.copy->allow_list.unseen("");
  for (const auto& [kind, pieces] : listed) {
    EXPECT_TRUE(result.holds(pieces.front()));
    EXPECT_EQ(std::ranges::count(unseen[kind], pieces.front()), 1) << pieces.front();
  }
}

TEST(PublicCopy, OfManyKernelsKeepsTheCulpritsNameAndAsManyOthersAsCanBeRead) {
  constexpr int kKernels = 2000;
  TraceBuilder trace;
  for (int index = 0; index < kKernels; ++index) {
    trace.call("cudaLaunchKernel", launch(("fused_" + std::to_string(index)).c_str()));
    trace.call("cudaDeviceSynchronize", {}, index == kKernels - 1 ? kIllegalAddress : 0);
  }
  const Copied result(trace.exits(1));
  EXPECT_EQ(result.message(), result.original.diagnosis.findings.at(0).message());
  EXPECT_TRUE(result.holds("fused_1998"));
  EXPECT_FALSE(result.holds("fused_1000"));
  EXPECT_LT(result.copy->allow_list.unseen("")[share::Piece::kName].size(), 100U);
}

TEST(PublicCopy, KeepsTheCulpritsNameHoweverLong) {
  const std::string name(4000, 'g');
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", launch(name.c_str()));
  const Copied result(trace.call("cudaDeviceSynchronize", {}, kIllegalAddress).exits(1));
  EXPECT_EQ(result.copy->diagnosis.culprit()->kernel, name);
}

TEST(PublicCopy, ListsMoreWhereTheDiagnosisRestsOnIt) {
  constexpr int kNoPlatform = -1001;
  const auto copy_ending_in = [](const char* words) {
    TraceBuilder trace;
    trace.call("clGetPlatformIDs", {}, kNoPlatform);
    trace.fact("exit",
               {{"status", 1},
                {"exception", group({{"language", "python"}, {"type", "E"}, {"text", words}})}});
    return std::make_unique<Copied>(trace);
  };
  const auto tied = copy_ending_in("set-up failed\nthere is no platform, xyzzy");
  EXPECT_EQ(tied->copy->diagnosis.verdict, diagnose::Diagnosis::Verdict::kFault);
  EXPECT_EQ(std::ranges::count(tied->copy->allow_list.unseen("")[share::Piece::kText],
                               "there is no platform, xyzzy"),
            1);
  EXPECT_FALSE(copy_ending_in("set-up failed\nthere is no model, xyzzy")->holds("xyzzy"));
}

TEST(Trimming, WhatTheGpuDidGoesWithItsCallAndIsCounted) {
  constexpr uint64_t kLaunches = 1000;
  TraceBuilder trace;
  for (uint64_t turn = 0; turn < kLaunches; ++turn)
    trace.from_site(1)
        .call("cudaLaunchKernel", launch("k"))
        .activity(format::ActivityKind::kKernel);
  const Copied result(trace.exits(0), 50);
  const auto summary = model::summarise_activity(*result.copy->run.processes.front());
  EXPECT_LT(summary.records, 100U);
  EXPECT_EQ(summary.records, result.copy->run.call_count());
  EXPECT_EQ(summary.records + summary.dropped, kLaunches);
}

TEST(PublicCopy, OutlinesKernelsSoThatARuleThatReadsThemSaysTheSame) {
  constexpr int kInvalidArgumentSize = -51;
  TraceBuilder trace;
  const char* source = "kernel void mix(global my_pixel* pixels, float4 gain) { formula(); }";
  trace.call("clCreateProgramWithSource",
             {{"count", 1}, {"strings", list({source})}, {"result", 0x10}});
  trace.call("clCreateKernel", {{"program", 0x10}, {"kernel_name", "mix"}, {"result", 0x20}});
  trace.call("clSetKernelArg",
             {{"kernel", 0x20}, {"arg_index", 1}, {"arg_size", 4}, {"arg_value", raw(1, 4)}},
             kInvalidArgumentSize);
  const Copied result(trace.exits(1));
  EXPECT_NE(result.message().find("(float4 gain)"), std::string::npos);
  EXPECT_EQ(result.message(), result.original.diagnosis.findings.at(0).message());
  for (const char* hidden : {"pixel", "formula"}) EXPECT_FALSE(result.holds(hidden)) << hidden;
}

TEST(Trimming, KeepsTheMemoryThatWasHeldWhenItRanOut) {
  TraceBuilder trace;
  for (uint64_t index = 1; index <= 50; ++index) {
    trace.from_site(9).call("cudaMalloc", {{"devPtr", index << 32U}, {"size", 1 << 20}});
    add_routine(trace, 40);
  }
  const Copied result(trace.call("cudaMalloc", {{"size", 1 << 30}}, kOutOfMemory).exits(1), 10);
  EXPECT_GT(result.copy->run.trimmed_calls(), 4000U);
  EXPECT_EQ(result.copy->run.trimmed_calls() + result.copy->run.call_count(),
            result.original.run.call_count());
  EXPECT_EQ(result.message(), result.original.diagnosis.findings.at(0).message());
}

TEST(Trimming, AFailureThatWasPutRightStaysHarmless) {
  TraceBuilder trace;
  add_routine(trace, 1000);
  trace.call("cudaMalloc", {{"size", 32}}, kOutOfMemory);
  add_routine(trace, 1000);
  const Copied result(trace.exits(0), 10);
  EXPECT_GT(result.copy->run.trimmed_calls(), 4000U);
  EXPECT_EQ(result.copy->diagnosis.verdict, diagnose::Diagnosis::Verdict::kNoGpuFault);
}

TEST(Trimming, KeepsALaunchThatFaultedLongBeforeItWasNoticed) {
  TraceBuilder trace;
  trace.call("cudaLaunchKernel", launch("innocent")).call("cudaDeviceSynchronize");
  trace.call("cudaLaunchKernel", launch("guilty")).from_site(5);
  for (int turn = 0; turn < 3000; ++turn) trace.call("cudaGetDevice");
  const Copied result(trace.call("cudaDeviceSynchronize", {}, kIllegalAddress).exits(1), 10);
  EXPECT_GT(result.copy->run.trimmed_calls(), 2000U);
  EXPECT_EQ(result.copy->diagnosis.culprit()->kernel, "guilty");
}

}  // namespace
}  // namespace gputrace::testing
