#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

constexpr int kBadParam = 2000;
constexpr int kNotSupported = 3000;
constexpr int kHalf = 2;
enum Handle : uint16_t { kCudnn = 0x100, kX, kW, kY, kLayer };

Step shape(Handle tensor, int n, int c, int h, int w, int status = 0) {
  return {"cudnnSetTensor4dDescriptor",
          {{"tensorDesc", +tensor}, {"n", n}, {"c", c}, {"h", h}, {"w", w}},
          status};
}

Step any_shape(const std::vector<Field>& sizes, int status = 0) {
  return {"cudnnSetTensorNdDescriptorEx",
          {{"tensorDesc", +kX}, {"nbDims", sizes.size()}, {"dimA", list(sizes)}},
          status};
}

Step filter(int k, int c, int side) {
  return {"cudnnSetFilter4dDescriptor",
          {{"filterDesc", +kW}, {"k", k}, {"c", c}, {"h", side}, {"w", side}}};
}

Step window(const Fields& changed, int status = 0) {
  return with({"cudnnSetConvolution2dDescriptor",
               {{"convDesc", +kLayer}, {"u", 1}, {"v", 1}, {"dilation_h", 1}, {"dilation_w", 1}},
               status},
              changed);
}

Step groups(int count, int status = 0) {
  return {"cudnnSetConvolutionGroupCount", {{"convDesc", +kLayer}, {"groupCount", count}}, status};
}

std::vector<RuleCase> setters() {
  return {
      {.rule = "cudnn-dimension-not-positive",
       .fault = shape(kX, 0, 3, 8, 8, kBadParam),
       .says = {"{0, 3, 8, 8}", "the batch size"},
       .near_miss = {{{"n", 1}}}},
      {.rule = "cudnn-rank-out-of-range",
       .fault = any_shape(std::vector<Field>(9, 1), kNotSupported),
       .says = {"nbDims is 9", "to 8"},
       .near_miss = {any_shape(std::vector<Field>(8, 1)).fields, {}, kBadParam}},
      {.rule = "cudnn-tensor-too-large",
       .fault = shape(kX, 2, 1024, 1024, 1024, kBadParam),
       .says = {"2,147,483,648 elements", "2,147,483,647"},
       .near_miss = {{{"w", 1023}}}},
      {.rule = "cudnn-tensor-too-large",
       .variant = "view",
       .fault = {"cudnnSetTensorNdDescriptor",
                 {{"tensorDesc", +kX},
                  {"nbDims", 3},
                  {"dimA", list({3, 1, 1})},
                  {"strideA", list({1 << 30, 1, 1})}},
                 kNotSupported},
       .says = {"spans 2,147,483,649 elements"},
       .near_miss = {{{"dimA", list({2, 1, 1})}}}},
      {.rule = "cudnn-stride-not-positive",
       .fault = window({{"v", 0}}, kBadParam),
       .says = {"the horizontal stride", "is 0"},
       .near_miss = {{{"v", 1}}}},
      {.rule = "cudnn-stride-not-positive",
       .variant = "broadcast",
       .fault = {"cudnnSetTensorNdDescriptor",
                 {{"tensorDesc", +kX},
                  {"nbDims", 3},
                  {"dimA", list({1, 2, 4})},
                  {"strideA", list({0, 0, 1})}},
                 kBadParam},
       .says = {"strideA[1] is 0"},
       .near_miss = {{{"dimA", list({1, 1, 4})}}}},
      {.rule = "cudnn-compute-type-invalid",
       .fault = window({{"computeType", 3}}, kBadParam),
       .says = {"computeType is CUDNN_DATA_INT8"},
       .near_miss = {{{"computeType", kHalf}}}},
      {.rule = "cudnn-window-invalid",
       .fault = window({{"pad_h", -1}}, kBadParam),
       .says = {"pad_h is -1"},
       .near_miss = {{{"pad_h", 0}}}},
      {.rule = "cudnn-group-count-invalid",
       .fault = groups(0, kBadParam),
       .says = {"groupCount is 0"},
       .near_miss = {{{"groupCount", 1}}}},
      {.rule = "cudnn-vector-layout-invalid",
       .fault = with(shape(kX, 1, 3, 8, 8, kBadParam), {{"format", 2}, {"dataType", 5}}),
       .says = {"packs 4 channels", "is 3"},
       .near_miss = {{{"c", 4}}}},
  };
}

// A convolution that fits, until `changes` are made.
Steps layer(const Steps& changes) {
  return Steps{{"cudnnCreate", {{"handle", +kCudnn}}},
               {"cudnnCreateTensorDescriptor", {{"tensorDesc", +kX}}},
               {"cudnnCreateTensorDescriptor", {{"tensorDesc", +kY}}},
               {"cudnnCreateFilterDescriptor", {{"filterDesc", +kW}}},
               {"cudnnCreateConvolutionDescriptor", {{"convDesc", +kLayer}}},
               shape(kX, 2, 4, 8, 8),
               filter(6, 4, 3),
               shape(kY, 2, 6, 6, 6),
               window({})} +
         changes;
}

Step convolve(const std::string& function, const Fields& changed, int status = kBadParam) {
  return with(
      {function,
       {{"handle", +kCudnn}, {"xDesc", +kX}, {"wDesc", +kW}, {"yDesc", +kY}, {"convDesc", +kLayer}},
       status},
      changed);
}

std::vector<RuleCase> operands() {
  const Step forward = convolve("cudnnConvolutionForward", {});
  const auto row = [&](const char* rule, const Steps& changes, const char* says,
                       const Steps& mended) {
    return RuleCase{.rule = rule,
                    .evidence = layer(changes),
                    .fault = forward,
                    .says = {says},
                    .near_miss = {.after_evidence = mended}};
  };
  const Step asked =
      convolve("cudnnGetConvolutionForwardWorkspaceSize", {{"algo", 1}, {"sizeInBytes", 4096}}, 0);
  const Step cramped =
      with(forward, {{"algo", 1}, {"workSpace", 0x70000}, {"workSpaceSizeInBytes", 4095}});
  return {
      row("cudnn-descriptor-not-set", {{"cudnnCreateTensorDescriptor", {{"tensorDesc", +kY}}}},
          "its yDesc was made by cudnnCreateTensorDescriptor", {shape(kY, 2, 6, 6, 6)}),
      row("cudnn-rank-mismatch", {any_shape({2, 4, 8, 8, 8})}, "xDesc {2, 4, 8, 8, 8} has 5",
          {any_shape({2, 4, 8, 8})}),
      row("cudnn-channel-mismatch", {filter(6, 2, 3)}, "has 4 channels, but wDesc {6, 2, 3, 3}",
          {groups(2)}),
      row("cudnn-group-mismatch", {filter(6, 1, 3), groups(4)}, "6 output channels",
          {filter(8, 1, 3)}),
      row("cudnn-window-exceeds-input", {window({{"dilation_w", 4}})}, "spans 9 in dimension 3",
          {shape(kX, 2, 4, 8, 9)}),
      row("cudnn-output-shape-mismatch", {window({{"u", 2}, {"pad_w", 1}})},
          "should be {2, 6, 3, 8}", {shape(kY, 2, 6, 3, 8)}),
      row("cudnn-type-mismatch", {with(shape(kX, 2, 4, 8, 8), {{"dataType", kHalf}})},
          "is CUDNN_DATA_HALF, but wDesc", {shape(kX, 2, 4, 8, 8)}),
      {.rule = "cudnn-shape-mismatch",
       .evidence = layer({shape(kX, 1, 4, 1, 1)}),
       .fault = {"cudnnAddTensor",
                 {{"handle", +kCudnn}, {"aDesc", +kX}, {"cDesc", +kY}},
                 kBadParam},
       .says = {"aDesc {1, 4, 1, 1} does not fit cDesc {2, 6, 6, 6}"},
       .near_miss = {.after_evidence = {shape(kX, 1, 6, 1, 1)}}},
      {.rule = "cudnn-workspace-too-small",
       .evidence = layer({asked}),
       .fault = cramped,
       .says = {"4,095 bytes", "needs 4,096 bytes"},
       .near_miss = {{{"workSpaceSizeInBytes", 4096}}}},
      {.rule = "cudnn-workspace-too-small",
       .variant = "asked-for-other-shapes",
       .evidence = layer(
           {with(asked, {{"sizeInBytes", 4095}}), shape(kX, 4, 4, 8, 8), shape(kY, 4, 6, 6, 6)}),
       .fault = cramped,
       .says = {"4,095 bytes", "other shapes"},
       .near_miss = {.after_evidence = {with(asked, {{"sizeInBytes", 4095}})}},
       .is_only_likely = true},
  };
}

CUDA_RULE_TESTS(CudnnSetters, setters());
CUDA_RULE_TESTS(CudnnOperands, operands());

TEST(Cudnn, AnEmptyShapeIsTracedToTheQueryThatGaveIt) {
  const Diagnosed result = diagnose_steps(layer(
      {filter(6, 3, 3),
       {"cudnnGetConvolution2dForwardOutputDim",
        {{"convDesc", +kLayer}, {"inputTensorDesc", +kX}, {"filterDesc", +kW}, {"&n", 0x9000}},
        kBadParam},
       shape(kY, 0, 0, 0, 0, kBadParam)}));
  EXPECT_EQ(result.rule(), "cudnn-channel-mismatch");
  EXPECT_EQ(result.diagnosis.findings.size(), 1U);
}

TEST(Cudnn, ASearchAmongAlgorithmsIsNoFault) {
  TraceBuilder trace;
  play(trace, layer({convolve("cudnnGetConvolutionForwardWorkspaceSize", {{"algo", 3}}, 3000),
                     convolve("cudnnConvolutionForward", {{"algo", 4}}, kNotSupported),
                     convolve("cudnnConvolutionForward", {}, 0)}));
  EXPECT_EQ(Diagnosed(trace.exits(0)).rule(), "");
}

}  // namespace
}  // namespace gputrace::testing::cuda
