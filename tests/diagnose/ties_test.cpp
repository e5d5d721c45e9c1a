// When a failed probe is to blame for the ending, and when it is only a lead.
#include <gmock/gmock.h>

#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int kNoDevice = 100;

// A helper finds no GPU, and returns.
TraceBuilder probed() {
  TraceBuilder trace;
  trace.in_function(1).call("cudaGetDeviceCount", {}, kNoDevice).in_function(2);
  return trace;
}

Fields thrown(const char* text) {
  return {
      {"exception",
       group(
           {{"language", "c++"}, {"type", "St13runtime_error"}, {"text", text}, {"uncaught", 1}})}};
}

TEST(Ties, AProbeWithNoTieIsALeadHoweverSoonTheProgramEnds) {
  for (const uint64_t pause_ms : {0, 950, 1100, 60'000}) {
    const Diagnosed result(probed().wait_ms(pause_ms).exits(1));
    EXPECT_EQ(result.rule(), "");
    EXPECT_THAT(result.diagnosis.leads, ElementsAre(HasSubstr("The GPU was not used")));
  }
}

TEST(Ties, AProbeIsLikelyIfItsOwnFunctionGaveUp) {
  const Diagnosed result(probed().in_function(1).wait_ms(60'000).exits(1));
  EXPECT_EQ(result.culprit(), "cudaGetDeviceCount");
  EXPECT_FALSE(result.is_confirmed());
}

TEST(Ties, LastWordsThatNameTheSubjectTieIt) {
  for (const char* words : {"cudaGetDeviceCount failed", "cudaErrorNoDevice", "CUDA is needed"})
    EXPECT_EQ(Diagnosed(probed().ending("abort", thrown(words))).culprit(), "cudaGetDeviceCount")
        << words;
}

TEST(Ties, WordsInAPathOrAVariableNameNothing) {
  EXPECT_EQ(Diagnosed(probed().ending("abort", thrown("bad magic in /opt/cuda/net.bin"))).rule(),
            "");
  for (const char* condition : {"num_epochs > 0", "cuda_steps > 0", "device_name[0]"})
    EXPECT_EQ(Diagnosed(probed().ending("assertion", {{"text", condition}})).rule(), "")
        << condition;
}

TEST(Ties, AMissingFileUntiesEvenTheSameFunction) {
  const auto ending_with = [](const char* words) {
    return Diagnosed(probed().in_function(1).ending("abort", thrown(words))).culprit();
  };
  EXPECT_EQ(ending_with("set-up went wrong"), "cudaGetDeviceCount");
  EXPECT_EQ(ending_with("Cannot open yolo.weights"), "");
}

}  // namespace
}  // namespace gputrace::testing
