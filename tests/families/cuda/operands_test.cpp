// The memory that a library's function is taken to touch.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "generated/constants.h"
#include "model/model.h"
#include "read/call_stream.h"
#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using namespace vendor;

constexpr uint64_t kA = 0x7f0000000000;
constexpr uint64_t kB = 0x7f1000000000;
constexpr uint64_t kC = 0x7f2000000000;
constexpr uint64_t kD = 0x7f3000000000;

// "writes C 8 x3/40 x2/400": bytes, then rows and slices with their pitches.
std::string words_for(const model::Range& range) {
  if (range.base == 0) return range.is_written ? "writes elsewhere" : "reads nothing";
  std::string words =
      fmt::format("{} {} ", range.is_written ? "writes" : "reads", range.memory->text);
  words += range.is_extent_known ? std::to_string(range.width_bytes) : "?";
  if (range.rows != 1) words += fmt::format(" x{}/{}", range.rows, range.pitch_bytes);
  if (range.slices != 1) words += fmt::format(" x{}/{}", range.slices, range.slice_pitch_bytes);
  return words;
}

Fields operator+(Fields one, const Fields& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

class Operands : public ::testing::Test {
 protected:
  std::vector<std::string> of(const std::string& symbol, const Fields& fields) {
    const read::Run run = open_bytes({trace.call(symbol, fields).bytes()});
    const read::Process& process = *run.processes.front();
    model::Model model(process);
    std::vector<model::Range> ranges;
    read::for_each_call(std::array{&process}, read::Order::kEntry, [&](const read::Call& call) {
      const model::Operation& operation = model.lower(call);
      if (operation.role() == model::Role::kLaunches) model.find_operands(operation, ranges);
      model.apply(operation);
    });
    std::vector<std::string> all;
    std::ranges::transform(ranges, std::back_inserter(all), words_for);
    return all;
  }

  void layout(int handle, int rows, int columns, int leading) {
    trace.call("cublasLtMatrixLayoutCreate", {{"matLayout", handle},
                                              {"type", CUDA_R_16F},
                                              {"rows", rows},
                                              {"cols", columns},
                                              {"ld", leading}});
  }
  void set_layout(int handle, uint64_t attribute, uint64_t value) {
    trace.call("cublasLtMatrixLayoutSetAttribute",
               {{"matLayout", handle}, {"attr", attribute}, {"buf", raw(value)}});
  }
  void set_product(uint64_t attribute, uint64_t value) {
    trace.call("cublasLtMatmulDescSetAttribute",
               {{"matmulDesc", 9}, {"attr", attribute}, {"buf", raw(value)}});
  }
  void describe_product() {
    trace.call("cublasLtMatmulDescCreate", {{"matmulDesc", 9}});
    layout(1, 2, 5, 2);
    layout(2, 5, 3, 8);
    layout(3, 2, 3, 4);
  }
  std::vector<std::string> of_product(const Fields& more = {}) {
    return of("cublasLtMatmul", Fields{{"computeDesc", 9},
                                       {"A", kA},
                                       {"Adesc", 1},
                                       {"B", kB},
                                       {"Bdesc", 2},
                                       {"C", kC},
                                       {"Cdesc", 3},
                                       {"D", kD},
                                       {"Ddesc", 3},
                                       {"workspace", kD + 4096}} +
                                    more);
  }

  void tensor(int handle, const std::vector<Field>& sides, const std::vector<Field>& strides) {
    trace.call("cudnnCreateTensorDescriptor", {{"tensorDesc", handle}})
        .call("cudnnSetTensorNdDescriptor",
              {{"tensorDesc", handle}, {"dimA", list(sides)}, {"strideA", list(strides)}});
  }

  std::vector<std::string> of_transform(const std::string& symbol, uint64_t output = kB) {
    return of(symbol, {{"plan", 1}, {"idata", kA}, {"odata", output}});
  }

  TraceBuilder trace;
  // Later fields replace these.
  const Fields gemm = {{"m", 2},  {"n", 3},   {"k", 5},  {"A", kA}, {"lda", 10},
                       {"B", kB}, {"ldb", 5}, {"C", kC}, {"ldc", 4}};
  const Fields vectors = {{"n", 6}, {"x", kA}, {"incx", 1}, {"y", kB}, {"incy", 3}};
};

TEST_F(Operands, MatricesFollowTheirLeadingDimensionsAndTransposition) {
  EXPECT_THAT(of("cublasSgemm_v2", gemm),
              ElementsAre("reads A 8 x5/40", "reads B 60", "writes C 8 x3/16"));
  EXPECT_THAT(of("cublasZgemm_v2_64", gemm + Fields{{"transa", CUBLAS_OP_C}}),
              Contains("reads A 80 x2/160"));
  EXPECT_THAT(of("cublasDgemm", gemm + Fields{{"transa", int{'t'}}, {"transb", int{'N'}}}),
              ElementsAre("reads A 40 x2/80", "reads B 120", "writes C 16 x3/32"));
}

TEST_F(Operands, ElementsTakeTheirSizeFromAParameter) {
  EXPECT_THAT(
      of("cublasGemmEx",
         gemm + Fields{{"Atype", CUDA_R_16BF}, {"Btype", CUDA_R_4I}, {"Ctype", CUDA_C_32F}}),
      ElementsAre("reads A 4 x5/20", "reads B ?", "writes C 16 x3/32"));
}

TEST_F(Operands, BatchesMayBeSharedApartOrInterleaved) {
  const Fields batched = gemm + Fields{{"batchCount", 2}, {"strideB", 100}};
  EXPECT_THAT(of("cublasSgemmStridedBatched", batched + Fields{{"strideA", 4}, {"strideC", 50}}),
              ElementsAre("reads A 8 x2/16 x5/40", "reads B 60 x2/400", "writes C 8 x3/16 x2/200"));
}

TEST_F(Operands, BatchesThatOverlapOrRunBackwardsAreUncertain) {
  EXPECT_THAT(of("cublasSgemmStridedBatched",
                 gemm + Fields{{"batchCount", 2}, {"strideA", 1}, {"strideB", -15}}),
              ElementsAre("reads A ?", "reads B ?", "writes C 8 x3/16"));
}

TEST_F(Operands, VectorsFollowTheirIncrements) {
  EXPECT_THAT(of("cublasSaxpy_v2", vectors), ElementsAre("reads x 24", "writes y 4 x6/12"));
  EXPECT_THAT(of("cublasSaxpy_v2", vectors + Fields{{"incx", 0}, {"incy", -3}}),
              ElementsAre("reads x ?", "writes y 4 x6/12"));
  EXPECT_THAT(of("cublasCsscal_v2", {{"n", 6}, {"x", kA}, {"incx", 1}}),
              ElementsAre("writes x 48"));
  EXPECT_THAT(of("cublasCsscal_v2", {{"n", 6}, {"x", kA}, {"incx", -1}}),
              ElementsAre("writes x ?"));
  EXPECT_THAT(of("cublasSgemv_v2",
                 vectors + Fields{{"trans", CUBLAS_OP_T}, {"m", 2}, {"A", kC}, {"lda", 2}}),
              ElementsAre("reads A 48", "reads x 8", "writes y 4 x6/12"));
}

TEST_F(Operands, AScalarResultCountsOnlyOnTheDevice) {
  trace.call("cudaMalloc", {{"devPtr", kC}, {"size", 4}});
  EXPECT_THAT(of("cublasSdot_v2", vectors + Fields{{"result", kC}}), Contains("writes result ?"));
  EXPECT_THAT(of("cublasSdot_v2", vectors + Fields{{"result", kD}}),
              ElementsAre("reads x 24", "reads y 4 x6/12"));
}

TEST_F(Operands, NothingIsTouchedForAnEmptyResult) {
  EXPECT_THAT(of("cublasSgemm_v2", gemm + Fields{{"m", 0}}), IsEmpty());
  EXPECT_THAT(of("cublasSgemmStridedBatched", gemm), IsEmpty());
  EXPECT_THAT(of("cublasSgemm_v2", gemm + Fields{{"k", 0}}), ElementsAre("writes C ?"));
}

TEST_F(Operands, TrianglesAndOperandsThatAreOftenUnusedAreUncertain) {
  EXPECT_THAT(of("cublasSsyrk_v2", gemm), ElementsAre("reads A 12 x5/40", "writes C ?"));
  EXPECT_THAT(of("cublasSgeam", gemm),
              ElementsAre("reads A 8 x3/40", "reads B ?", "writes C 8 x3/16"));
}

TEST_F(Operands, SizesThatOverflowAreUncertain) {
  EXPECT_THAT(of("cublasSgemm_v2_64", gemm + Fields{{"lda", INT64_MAX}}), Contains("reads A ?"));
}

TEST_F(Operands, WritesThatNoPointerNamesAreSaid) {
  EXPECT_THAT(of("cublasSgemmBatched", {{"m", 2}, {"n", 2}, {"batchCount", 2}, {"Carray", kC}}),
              ElementsAre("reads Carray ?", "writes elsewhere"));
  EXPECT_THAT(of("cudnnBackendExecute", {}), ElementsAre("writes elsewhere"));
}

TEST_F(Operands, LayoutsFollowTheirAttributes) {
  describe_product();
  EXPECT_THAT(of_product(),
              ElementsAre("reads A 20", "reads B 10 x3/16", "reads C ?", "writes D 4 x3/8"));
  set_layout(2, CUBLASLT_MATRIX_LAYOUT_ORDER, 1);
  set_layout(3, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 7);
  set_layout(3, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 100);
  set_layout(1, CUBLASLT_MATRIX_LAYOUT_ORDER, 2);
  EXPECT_THAT(of_product({{"workspaceSizeInBytes", 64}}),
              ElementsAre("reads A ?", "reads B 6 x5/16", "reads C ?", "writes D 4 x3/8 x7/200",
                          "writes workspace ?"));
}

TEST_F(Operands, AnEpilogueWritesElsewhereOnlyIfItHasAnOutput) {
  describe_product();
  set_product(CUBLASLT_MATMUL_DESC_BIAS_POINTER, kD);
  EXPECT_EQ(of_product().back(), "writes D 4 x3/8");
  set_product(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, kD);
  EXPECT_EQ(of_product().back(), "writes elsewhere");
}

TEST_F(Operands, AttributesMayHaveBeenLostInAGap) {
  describe_product();
  trace.overwritten();
  EXPECT_THAT(of_product(),
              ElementsAre("reads A ?", "reads B ?", "reads C ?", "writes D ?", "writes elsewhere"));
  describe_product();
  EXPECT_THAT(of_product(), Contains("writes D 4 x3/8"));
}

TEST_F(Operands, TensorsFollowTheirStrides) {
  tensor(1, {2, 3, 4, 5}, {60, 1, 15, 3});
  tensor(2, {2, 3, 4, 5}, {200, 20, 5, 1});
  const Fields tensors = {{"xDesc", 1}, {"x", kA}, {"yDesc", 2}, {"y", kB}};
  EXPECT_THAT(of("cudnnSoftmaxForward", tensors),
              ElementsAre("reads x 480", "writes y 240 x2/800"));
  EXPECT_THAT(of("cudnnSoftmaxForward", tensors + Fields{{"xDesc", 7}}), Contains("reads x ?"));
}

TEST_F(Operands, AConvolutionWithAStrideMaySkipSomeOfItsInput) {
  tensor(1, {1, 1, 4, 4}, {16, 16, 4, 1});
  trace.call("cudnnCreateConvolutionDescriptor", {{"convDesc", 5}});
  for (const int stride : {1, 2}) {
    trace.call("cudnnSetConvolution2dDescriptor",
               {{"convDesc", 5}, {"u", stride}, {"v", 1}, {"dilation_h", 1}, {"dilation_w", 1}});
    EXPECT_THAT(of("cudnnConvolutionForward", {{"xDesc", 1}, {"x", kA}, {"convDesc", 5}}),
                ElementsAre(stride == 1 ? "reads x 64" : "reads x ?"));
  }
}

TEST_F(Operands, ARealTransformHasHalfASpectrum) {
  trace.call("cufftPlan2d", {{"plan", 1}, {"nx", 3}, {"ny", 8}, {"type", CUFFT_R2C}});
  EXPECT_THAT(of_transform("cufftExecR2C"), ElementsAre("reads idata 96", "writes odata 120"));
  EXPECT_THAT(of_transform("cufftExecR2C", kA),
              ElementsAre("reads idata 32 x3/40", "writes odata 120"));
  trace.call("cufftMakePlan1d", {{"plan", 1}, {"nx", 8}, {"type", CUFFT_Z2D}, {"batch", 2}});
  EXPECT_THAT(of_transform("cufftExecZ2D"), ElementsAre("writes idata ?", "writes odata 128"));
}

TEST_F(Operands, APlanFollowsItsLayoutUnlessItHasACallback) {
  trace.call("cufftPlanMany", {{"plan", 1},
                               {"n", list({8})},
                               {"type", CUFFT_C2C},
                               {"batch", 2},
                               {"inembed", list({8})},
                               {"istride", 4},
                               {"idist", 1},
                               {"onembed", list({8})},
                               {"ostride", 1},
                               {"odist", 10}});
  EXPECT_THAT(of_transform("cufftExecC2C"),
              ElementsAre("reads idata 16 x8/32", "writes odata 64 x2/80"));
  trace.call("cufftXtSetCallback", {{"plan", 1}});
  EXPECT_THAT(of_transform("cufftExecC2C"),
              ElementsAre("reads idata ?", "writes odata ?", "writes elsewhere"));
}

}  // namespace
}  // namespace gputrace::testing
