#include "installation/compatibility.h"

#include <gmock/gmock.h>

namespace gputrace::model {
namespace {

using Kind = CodeFit::Kind;

Kind fit(symbols::GpuTarget target, int capability) { return code_fit({target}, capability).kind; }

TEST(Compatibility, ACubinRunsOnLaterMinorsOfItsOwnMajor) {
  EXPECT_EQ(fit({false, 80}, 89), Kind::kCubin);
  EXPECT_EQ(fit({false, 86}, 80), Kind::kNone);
  EXPECT_EQ(fit({false, 86}, 90), Kind::kNone);
  EXPECT_EQ(fit({false, 80}, 87), Kind::kUnpromised);
}

TEST(Compatibility, PtxRunsOnEveryLaterGpuUnlessItHasASuffix) {
  EXPECT_EQ(fit({true, 52}, 120), Kind::kPtx);
  EXPECT_EQ(fit({true, 90}, 89), Kind::kNone);
  EXPECT_EQ(fit({true, 90, 'a'}, 100), Kind::kNone);
  EXPECT_EQ(fit({true, 100, 'f'}, 103), Kind::kPtx);
  EXPECT_EQ(fit({true, 100, 'f'}, 120), Kind::kNone);
}

TEST(Compatibility, MinorReleasesShareADriverOnlyFrom11On) {
  EXPECT_EQ(lowest_driver_level(10020), 10020);
  EXPECT_EQ(lowest_driver_level(11080), 11000);
  EXPECT_EQ(level_of_driver("450.80.02"), 11000);
  EXPECT_EQ(level_of_driver("565.57.01"), 12070);
  EXPECT_EQ(level_of_driver("1.1"), std::nullopt);
}

TEST(Compatibility, AToolkitFitsAGpuThatRunsItsCubins) {
  EXPECT_EQ(toolkit_fit({11000, 11000}, 89), Fit::kFits);
  EXPECT_EQ(toolkit_fit({10020, 10020}, 86), Fit::kGpuIsNewer);
  EXPECT_EQ(toolkit_fit(Toolkit::of_major(13), 70), Fit::kGpuIsOlder);
  EXPECT_EQ(toolkit_fit(Toolkit::of_major(12), 120), Fit::kUnknown);
  EXPECT_EQ(toolkit_fit(Toolkit::of_major(13), 150), Fit::kUnknown);
}

TEST(Compatibility, ReadsACapabilityHoweverItIsSpelt) {
  for (const char* text : {"8.6", "86", "sm_86", "SM86", "compute_86", "8.6+PTX", " 8.6 "})
    EXPECT_EQ(parse_capability(text), 86) << text;
  for (const char* text : {"", "8", "12", "8.6.1", "-8.6x", "RTX 3090", "99999999999"})
    EXPECT_EQ(parse_capability(text), std::nullopt) << text;
}

}  // namespace
}  // namespace gputrace::model
