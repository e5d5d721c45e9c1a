#include <gmock/gmock.h>

#include <csignal>

#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

constexpr uint64_t kDevice = 0x7f0000000000;
constexpr uint64_t kHost = 0x550000000000;
constexpr int kToDevice = 1;
constexpr int kToHost = 2;

Step free_at(uint64_t address, int status = kInvalidValue) {
  return {"cudaFree", {{"devPtr", address}}, status};
}

Step copy(uint64_t to, uint64_t from, uint64_t count, int kind = kToDevice) {
  return {"cudaMemcpy", {{"dst", to}, {"src", from}, {"count", count}, {"kind", kind}}, 1};
}

Step copy_rows(uint64_t pitch, uint64_t width, uint64_t height) {
  return {"cudaMemcpy2D",
          {{"dst", kDevice},
           {"dpitch", pitch},
           {"src", kHost},
           {"spitch", width},
           {"width", width},
           {"height", height},
           {"kind", kToDevice}},
          kInvalidValue};
}

Field box(int depth) {
  const Field origin = list({0, 0, 0});
  return list({0, origin, list({kHost, 64, 64, 16}), 0, origin, list({kDevice, 64, 64, 16}),
               list({64, 16, depth}), kToDevice});
}

Field driver_rows(int first_row) {
  return list({0, 0, 1, kHost, 0, 0, 64, 0, first_row, 2, 0, kDevice, 0, 64, 64, 64});
}

std::vector<RuleCase> sizes_and_frees() {
  const Step block = allocate(kDevice, 4096);
  const Step pinned = {"cudaMallocHost", {{"ptr", kHost}, {"size", 4096}}};
  return {
      {.rule = "cuda-size-negative",
       .fault = {"cudaMalloc", {{"size", static_cast<uint64_t>(-4096)}}, kOutOfMemory},
       .says = {"18,446,744,073,709,547,520", "-4,096"},
       .near_miss = {{{"size", 4 * kGiB - 4096}}}},
      {.rule = "cuda-size-implausible",
       .fault = {"cuMemAlloc_v2", {{"bytesize", kDevice}}, kOutOfMemory},
       .says = {"far more than any GPU has", "0x7f0000000000"},
       .near_miss = {{{"bytesize", 768 * kGiB}}},
       .is_only_likely = true},
      {.rule = "cuda-size-zero",
       .fault = {"cuMemAlloc_v2", {{"bytesize", 0}}, kInvalidValue},
       .says = {"bytesize is 0"},
       .near_miss = {{{"bytesize", 1}}}},
      {.rule = "cuda-double-free",
       .evidence = {block, free_at(kDevice, 0)},
       .fault = free_at(kDevice),
       .says = {"second free", "4,096 bytes", "from cudaMalloc"},
       .near_miss = {.after_evidence = {block}}},
      {.rule = "cuda-free-interior-pointer",
       .evidence = {block},
       .fault = free_at(kDevice + 4095),
       .says = {"4,095 bytes into"},
       .near_miss = {{{"devPtr", kDevice + 4096}}}},
      {.rule = "cuda-free-wrong-function",
       .evidence = {block, pinned},
       .fault = free_at(kHost),
       .says = {"pinned host memory", "cudaFreeHost"},
       .near_miss = {{{"devPtr", kDevice}}}},
      {.rule = "cuda-free-foreign-pointer",
       .evidence = {block},
       .fault = free_at(kHost),
       .says = {"0x550000000000 is in no allocation"},
       .near_miss = {{{"devPtr", kDevice}}}},
  };
}

std::vector<RuleCase> copies() {
  const Step block = allocate(kDevice, 4096);
  return {
      {.rule = "cuda-use-after-free",
       .evidence = {block, free_at(kDevice, 0)},
       .fault = copy(kHost, kDevice + 8, 16, kToHost),
       .says = {"its src (0x7f0000000008)", "cudaFree had freed"},
       .near_miss = {.after_evidence = {block}}},
      {.rule = "cuda-pitch-too-small",
       .fault = copy_rows(255, 256, 4),
       .says = {"256 bytes wide", "only 255 bytes"},
       .near_miss = {{{"dpitch", 256}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .evidence = {block},
       .fault = copy(kDevice + 96, kHost, 4001),
       .says = {"4,001 bytes", "offset 96", "4,096 bytes", "1 byte past the end"},
       .near_miss = {{{"count", 4000}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "driver-fill",
       .evidence = {block},
       .fault = {"cuMemsetD32_v2", {{"dstDevice", kDevice}, {"N", 4096}}, kInvalidValue},
       .says = {"16,384 bytes", "exactly 4 times"},
       .near_miss = {{{"N", 1024}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "wrapped-allocation",
       .evidence = {block},
       .fault = copy(kDevice, kHost, 4 * kGiB + 4096),
       .says = {"cut to 32 bits"},
       .near_miss = {{{"count", 4096}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "rows",
       .evidence = {block},
       .fault = copy_rows(512, 256, 9),
       .says = {"9 rows of 256 bytes", "256 bytes past the end"},
       .near_miss = {{{"height", 8}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "box",
       .evidence = {block},
       .fault = {"cudaMemcpy3D", {{"p", box(5)}}, kInvalidValue},
       .says = {"dstPtr", "1,024 bytes"},
       .near_miss = {{{"p", box(4)}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "driver-rows",
       .evidence = {block},
       .fault = {"cuMemcpy2D_v2", {{"pCopy", driver_rows(1)}}, kInvalidValue},
       .says = {"dstDevice", "64 bytes past the end"},
       .near_miss = {{{"pCopy", driver_rows(0)}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "cublas",
       .evidence = {block},
       .fault = {"cublasSetVector",
                 {{"n", 1024},
                  {"elemSize", 8},
                  {"x", kHost},
                  {"incx", 1},
                  {"devicePtr", kDevice},
                  {"incy", 1}},
                 11},
       .says = {"8,192 bytes", "devicePtr"},
       .near_miss = {{{"elemSize", 4}}}},
      {.rule = "cuda-copy-out-of-bounds",
       .variant = "advanced-pointer",
       .evidence = {block},
       .fault = copy(kDevice + 4100, kHost, 4),
       .says = {"offset 4,100", "counts elements"},
       .near_miss = {{{"dst", kDevice + kGiB}}},
       .is_only_likely = true},
      {.rule = "cuda-copy-wrong-direction",
       .evidence = {block},
       .fault = copy(kHost, kDevice, 64),
       .says = {"takes src for host memory", "cudaMemcpyDeviceToHost"},
       .near_miss = {{{"kind", kToHost}}}},
      {.rule = "cuda-pointer-null",
       .fault = copy(0, kHost, 64),
       .says = {"its dst is null", "64 bytes"},
       .near_miss = {{{"count", 0}}}},
      {.rule = "cuda-pointer-not-on-device",
       .evidence = {block},
       .fault = {"cuMemcpyHtoD_v2",
                 {{"dstDevice", kHost}, {"srcHost", kHost + 64}, {"ByteCount", 64}},
                 kInvalidValue},
       .says = {"dstDevice to be device memory"},
       .near_miss = {{{"dstDevice", kDevice}}}},
      {.rule = "cuda-symbol-invalid",
       .evidence = {block},
       .fault = {"cudaMemcpyToSymbol", {{"symbol", kDevice}, {"src", kHost}, {"count", 4}}, 13},
       .says = {"not a __device__ or __constant__ variable", "cudaMemcpy"},
       .near_miss = {.status = kInvalidValue}},
      {.rule = "cuda-copy-exceeds-symbol",
       .fault = {"cudaMemcpyToSymbol",
                 {{"symbol", 0x4000}, {"src", kHost}, {"count", 64}, {"offset", 8}, {"kind", 1}},
                 kInvalidValue},
       .says = {"64 bytes", "offset 8"},
       .near_miss = {{{"kind", kToHost}}},
       .is_only_likely = true},
      {.rule = "cuda-enum-value-invalid",
       .fault = {"cudaMemcpy",
                 {{"dst", kDevice}, {"src", kHost}, {"count", 1}, {"kind", 4096}},
                 21},
       .says = {"kind is 4096", "cudaMemcpyKind"},
       .near_miss = {{{"kind", 4}}}},
  };
}

CUDA_RULE_TESTS(SizesAndFrees, sizes_and_frees());
CUDA_RULE_TESTS(Copies, copies());

TEST(CudaMemory, ACrashInsideACopyIsExplainedByItsDirection) {
  TraceBuilder trace;
  play(trace, {allocate(kDevice, 4096)}).enter("cudaMemcpy", copy(kHost, kDevice, 64, 0).fields);
  EXPECT_EQ(Diagnosed(trace.ending("signal", {{"signal", SIGSEGV}})).rule(),
            "cuda-copy-wrong-direction");
}

TEST(CudaMemory, ASymbolsAddressMakesAnUnknownPointerOnlyLikelyForeign) {
  const Diagnosed result =
      diagnose_steps({{"cudaGetSymbolAddress", {{"devPtr", kDevice}}}, copy(kDevice, kHost, 64)});
  EXPECT_EQ(result.rule(), "cuda-pointer-not-on-device");
  EXPECT_FALSE(result.is_confirmed());
}

TEST(CudaMemory, ManagedMemoryMayStandAtEitherEnd) {
  const Diagnosed result = diagnose_steps(
      {{"cudaMallocManaged", {{"devPtr", kDevice}, {"size", 4096}}}, copy(kHost, kDevice, 64, 0)});
  EXPECT_EQ(result.rule(), "status-cuda-error-invalid-value");
}

}  // namespace
}  // namespace gputrace::testing::cuda
