#include <gmock/gmock.h>

#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kStart = 0x7f0000000000;
constexpr uint64_t kHandle = 0x550000000000;  // As a pointer into the host's heap would be.
constexpr int kOnDevice = 1;
constexpr int kOnHost = 3;

const Step kReserve = {"cuMemAddressReserve", {{"ptr", kStart}, {"size", 32 * kGiB}}};
const Step kRelease = {"cuMemRelease", {{"handle", kHandle}}};

Step create(int kind = kOnDevice, int number = 0) {
  return {"cuMemCreate",
          {{"handle", kHandle}, {"size", kGiB}, {"prop", list({1, 0, list({kind, number}), 0})}}};
}

Step map(uint64_t part) {
  return {"cuMemMap", {{"ptr", kStart + part * kGiB}, {"size", kGiB}, {"handle", kHandle}}};
}

Step unmap(uint64_t part, uint64_t count = 1) {
  return {"cuMemUnmap", {{"ptr", kStart + part * kGiB}, {"size", count * kGiB}}};
}

Step grant(int device) {
  return {"cuMemSetAccess",
          {{"ptr", kStart},
           {"size", 2 * kGiB},
           {"desc", list({list({list({kOnDevice, device}), 3})})},
           {"count", 1}}};
}

Step upload(uint64_t to, uint64_t count) {
  return {"cudaMemcpy",
          {{"dst", to}, {"src", kHandle + 64}, {"count", count}, {"kind", 1}},
          kInvalidValue};
}

uint64_t gib_held(const Steps& steps, int device = 0) {
  TraceBuilder trace;
  const read::Run run = open_bytes({play(trace, Steps{kReserve} + steps).bytes()});
  return model::MemoryHistory(*run.processes.front())
             .at_end.objects()
             .held_bytes(api::Family::kCuda, device) /
         kGiB;
}

TEST(VirtualMemory, ItStaysUntilItIsBothReleasedAndUnmapped) {
  EXPECT_EQ(gib_held({create()}), 1);
  EXPECT_EQ(gib_held({create(), map(0)}), 1);
  EXPECT_EQ(gib_held({create(), map(0), kRelease}), 1);
  EXPECT_EQ(gib_held({create(), map(0), unmap(0)}), 1);
  EXPECT_EQ(gib_held({create(), map(0), kRelease, unmap(0)}), 0);
  EXPECT_EQ(gib_held({create(), map(0), unmap(0), kRelease}), 0);
}

TEST(VirtualMemory, AHandleMayBeUsedAgainAndOneCallMayUnmapSeveral) {
  const Steps two = {create(), map(0), kRelease, create(), map(1), kRelease};
  EXPECT_EQ(gib_held(two), 2);
  EXPECT_EQ(gib_held(two + Steps{unmap(0, 2)}), 0);
}

TEST(VirtualMemory, WhatIsMappedTwiceCountsOnce) {
  const Steps twice = {create(), map(0), map(1), kRelease};
  EXPECT_EQ(gib_held(twice), 1);
  EXPECT_EQ(gib_held(twice + Steps{unmap(0)}), 1);
  EXPECT_EQ(gib_held(twice + Steps{unmap(0), unmap(1)}), 0);
}

TEST(VirtualMemory, ItCountsWhereItWasMade) {
  EXPECT_EQ(gib_held({create(kOnDevice, 1), map(0)}), 0);
  EXPECT_EQ(gib_held({create(kOnDevice, 1), map(0)}, 1), 1);
  EXPECT_EQ(gib_held({create(kOnHost), map(0)}), 0);
}

TEST(VirtualMemory, AHandleIsNoAddress) {
  EXPECT_EQ(diagnose_steps({kReserve, create(), upload(0, 64)}).rule(), "cuda-pointer-null");
}

TEST(VirtualMemory, ACopyMayCrossFromOneMappingIntoTheNext) {
  const Steps two = {kReserve, create(), map(0), create(), map(1), grant(0)};
  EXPECT_THAT(diagnose_steps(two + Steps{upload(kStart, 2 * kGiB + 8)}).message(),
              HasSubstr("8 bytes past the end"));
  EXPECT_EQ(diagnose_steps(two + Steps{upload(kStart, 2 * kGiB)}).rule(),
            "status-cuda-error-invalid-value");
}

TEST(VirtualMemory, AKernelNeedsAMappingAndItsOwnDevicesAccess) {
  const auto faulting_after = [](const Steps& steps) {
    return diagnose_steps(Steps{kReserve} + steps +
                          Steps{with(launch({1, 1, 1}, {1, 1, 1}, 0), {{"words", list({kStart})}}),
                                {"cudaDeviceSynchronize", {}, 700}});
  };
  EXPECT_THAT(faulting_after({}).message(), HasSubstr("no memory mapped"));
  const Diagnosed denied = faulting_after({create(), map(0), grant(1)});
  EXPECT_EQ(denied.rule(), "cuda-address-not-accessible");
  EXPECT_EQ(denied.culprit(), "cudaLaunchKernel");
  EXPECT_EQ(faulting_after({create(), map(0), grant(0)}).rule(), "cuda-kernel-illegal-address");
  EXPECT_EQ(faulting_after({create(), map(0), grant(0), unmap(0)}).rule(),
            "cuda-kernel-freed-pointer");
}

}  // namespace
}  // namespace gputrace::testing::cuda
