// Two tests expect their calls to fail. A third does not, and fails on a small enough device.
//
// uses: stand-ins gtest
// build: -lcudart
//
// [passes]
// verdict: no_gpu_fault
// findings: 0
// run lacks: cause:
//
// [fails]
// args: --gtest_filter=*Holds*
// env: FAKE_CUDA_MEMORY=1048576
// exit: 1
// verdict: fault
// culprit: cudaMalloc
// line: a frame
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

TEST(Pool, HoldsAFrame) {
  void* frame = nullptr;
  ASSERT_EQ(cudaMalloc(&frame, size_t{1920} * 1080 * 4), cudaSuccess);  // a frame
  EXPECT_EQ(cudaFree(frame), cudaSuccess);
}

TEST(Pool, RefusesAForeignPointer) {
  int on_the_host = 0;
  EXPECT_EQ(cudaFree(&on_the_host), cudaErrorInvalidValue);
}

TEST(Pool, RefusesMoreThanTheDeviceHas) {
  void* block = nullptr;
  EXPECT_EQ(cudaMalloc(&block, size_t{1} << 44), cudaErrorMemoryAllocation);
}
