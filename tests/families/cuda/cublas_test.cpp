#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

constexpr int kRefused = 7;
constexpr int kTransposed = 1;
constexpr int kHalf = 2;
constexpr int kComputeHalf = 64;
constexpr int kComputeFloat = 68;

// Every size and leading dimension fits, until `changed` is applied.
Step routine(const std::string& function, const Fields& changed) {
  return with({function,
               {{"handle", 0x100},
                {"m", 30},
                {"n", 20},
                {"k", 10},
                {"lda", 30},
                {"ldb", 30},
                {"ldc", 30},
                {"incx", 1},
                {"incy", 1}},
               kRefused},
              changed);
}

RuleCase leading(const char* variant, const char* function, Fields options, const char* parameter,
                 int least) {
  options.emplace_back(parameter, least - 1);
  return {.rule = "cublas-leading-dimension-too-small",
          .variant = variant,
          .fault = routine(function, options),
          .says = {std::string(parameter) + " must be at least " + std::to_string(least)},
          .near_miss = {{{parameter, least}}}};
}

std::vector<RuleCase> routines() {
  return {
      {.rule = "cublas-dimension-negative",
       .fault = routine("cublasSgemm_v2", {{"k", -1}}),
       .says = {"its k is -1"},
       .near_miss = {{{"k", 0}}}},
      leading("gemm", "cublasSgemm_v2", {}, "lda", 30),
      leading("transposed-a", "cublasDgemm_v2", {{"transa", kTransposed}}, "lda", 10),
      leading("transposed-b", "cublasSgemmStridedBatched", {{"transb", kTransposed}}, "ldb", 20),
      leading("result", "cublasHgemm", {}, "ldc", 30),
      leading("transposed-gemv", "cublasSgemv_v2", {{"trans", kTransposed}}, "lda", 30),
      leading("right-side", "cublasStrsm_v2", {{"side", 1}}, "lda", 20),
      leading("rank-k", "cublasSsyrk_v2", {{"trans", kTransposed}}, "lda", 10),
      leading("band", "cublasSgbmv_v2", {{"kl", 2}, {"ku", 3}}, "lda", 6),
      {.rule = "cublas-leading-dimension-too-small",
       .variant = "row-major",
       .fault = routine("cublasSgemm_v2", {{"lda", 10}}),
       .says = {"transa = CUBLAS_OP_N", "column-major"},
       .near_miss = {{{"transa", kTransposed}}}},
      {.rule = "cublas-leading-dimension-too-small",
       .variant = "copy",
       .fault = {"cublasSetMatrix",
                 {{"rows", 4},
                  {"cols", 8},
                  {"elemSize", 4},
                  {"A", 0x900},
                  {"lda", 3},
                  {"B", 0x70000},
                  {"ldb", 4}},
                 11},
       .says = {"lda must be at least 4"},
       .near_miss = {{{"lda", 4}}}},
      {.rule = "cublas-step-invalid",
       .fault = routine("cublasSgemv_v2", {{"incy", 0}}),
       .says = {"incy is 0"},
       .near_miss = {{{"incy", -1}}}},
      {.rule = "cublas-type-mismatch",
       .fault = routine("cublasGemmEx",
                        {{"Atype", kHalf}, {"Btype", kHalf}, {"computeType", kComputeHalf}}),
       .says = {"A is CUDA_R_16F", "C is CUDA_R_32F", "CUBLAS_COMPUTE_16F"},
       .near_miss = {{{"computeType", kComputeFloat}}}},
  };
}

Step layout(int handle, int rows, int columns, int leading) {
  return {"cublasLtMatrixLayoutCreate",
          {{"matLayout", handle}, {"rows", rows}, {"cols", columns}, {"ld", leading}}};
}

std::vector<RuleCase> layouts() {
  const Steps rest = {{"cublasLtMatmulDescCreate", {{"matmulDesc", 0x200}}},
                      layout(0xb0, 10, 20, 10),
                      layout(0xc0, 30, 20, 30)};
  const Step multiply = {"cublasLtMatmul",
                         {{"lightHandle", 0x100},
                          {"computeDesc", 0x200},
                          {"Adesc", 0xa0},
                          {"Bdesc", 0xb0},
                          {"Cdesc", 0xc0},
                          {"Ddesc", 0xc0}},
                         kRefused};
  return {
      {.rule = "cublas-leading-dimension-too-small",
       .variant = "layout",
       .evidence = rest + Steps{layout(0xa0, 30, 10, 10)},
       .fault = multiply,
       .says = {"Adesc", "at least 30, but is 10"},
       .near_miss = {.after_evidence = {{"cublasLtMatrixLayoutSetAttribute",
                                         {{"matLayout", 0xa0}, {"attr", 1}, {"buf", raw(1, 4)}}}}}},
      {.rule = "cublas-shape-mismatch",
       .evidence = rest + Steps{layout(0xa0, 10, 30, 10)},
       .fault = multiply,
       .says = {"A is 10 by 30 and B is 10 by 20"},
       .near_miss = {.after_evidence =
                         {{"cublasLtMatmulDescSetAttribute",
                           {{"matmulDesc", 0x200}, {"attr", 3}, {"buf", raw(kTransposed, 4)}}}}}},
  };
}

CUDA_RULE_TESTS(CublasRoutines, routines());
CUDA_RULE_TESTS(CublasLayouts, layouts());

}  // namespace
}  // namespace gputrace::testing::cuda
