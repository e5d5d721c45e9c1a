#include <gmock/gmock.h>

#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

TEST(Quotations, TheDriversLogLosesItsClockAndWhatOnlyRepeatsTheStatus) {
  constexpr int kNoDevice = 100;
  const Diagnosed result(TraceBuilder()
                             .call("cuInit",
                                   {{"vendor_text",
                                     "[07:30:01.123][140213][CUDA][E] No CUDA devices found\n"
                                     "[07:30:01.124][140213][CUDA][E] Returning 100 "
                                     "(CUDA_ERROR_NO_DEVICE) from cuInit"}},
                                   kNoDevice)
                             .exits(1));
  ASSERT_EQ(result.culprit(), "cuInit");
  EXPECT_THAT(result.diagnosis.findings.front().reason.excerpt,
              ::testing::ElementsAre("the driver says: No CUDA devices found"));
}

}  // namespace
}  // namespace gputrace::testing
