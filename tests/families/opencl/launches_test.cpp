#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

// A kernel with one parameter.
Steps taking(const std::string& parameter, const Fields& device_limits = {}) {
  return device(device_limits) +
         Steps{source("kernel void f(" + parameter + ") {}"), build(), make_kernel("f", 1)};
}

Steps limited(const Fields& kernel_limits, const Fields& device_limits = {}) {
  return device(device_limits) + Steps{source(""), build(), make_kernel("f", 0, kernel_limits)};
}

Step set(int size, const Field& value, int status = 0) {
  return {
      "clSetKernelArg", {{"kernel", kKernel}, {"arg_size", size}, {"arg_value", value}}, status};
}

std::vector<RuleCase> arguments() {
  return {
      {.rule = "cl-argument-index",
       .evidence = taking("int n"),
       .fault = with(set(4, raw(1, 4), -49), {{"arg_index", 1}}),
       .says = {"has 1 argument"},
       .near_miss = {.fields = {{"arg_index", 0}}}},
      {.rule = "cl-argument-local",
       .evidence = taking("__local int* room"),
       .fault = set(64, raw(1), -50),
       .says = {"__local int* room"},
       .near_miss = {.fields = {{"arg_value", nullptr}}}},
      {.rule = "cl-argument-value-null",
       .evidence = taking("int n"),
       .fault = set(4, nullptr, -50),
       .says = {"int n"},
       .near_miss = {.fields = {{"arg_value", raw(1, 4)}}}},
      {.rule = "cl-argument-size",
       .evidence = taking("float3 v"),
       .fault = set(12, raw(1), -51),
       .says = {"takes 16 bytes", "12 bytes"},
       .near_miss = {.fields = {{"arg_size", 16}}}},
      {.rule = "cl-argument-released",
       .evidence =
           taking("global int* n") +
           Steps{buffer(), set(8, raw(kBuffer)), {"clReleaseMemObject", {{"memobj", kBuffer}}}},
       .fault = run_kernel(list({64}), nullptr, kBadMemory),
       .says = {"clReleaseMemObject"},
       .near_miss = {.after_evidence = {buffer()}}},
      {.rule = "cl-argument-not-memory",
       .evidence = taking("global int* n") + Steps{buffer()},
       .fault = set(8, raw(kHost), kBadMemory),
       .says = {"0x9000"},
       .near_miss = {.fields = {{"arg_value", raw(kBuffer)}}}},
      {.rule = "cl-argument-of-other-context",
       .evidence =
           taking("global int* n") + Steps{{"clCreateContextFromType", {{"result", kContext + 1}}},
                                           buffer({{"context", kContext + 1}}),
                                           set(8, raw(kBuffer))},
       .fault = run_kernel(list({64}), nullptr, -34),
       .says = {"clCreateContextFromType"},
       .near_miss = {.after_evidence = {buffer()}}},
      {.rule = "cl-argument-not-set",
       .evidence = taking("int n"),
       .fault = run_kernel(list({64}), nullptr, -52),
       .says = {"argument 0 (int n) was never set"},
       .near_miss = {.after_evidence = {set(4, raw(1, 4))}}},
      {.rule = "cl-local-memory-exceeded",
       .evidence =
           taking("local int* room", {{"local_memory_bytes", 1024}}) + Steps{set(1025, nullptr)},
       .fault = run_kernel(list({64}), nullptr, kNoResources),
       .says = {"1,025 bytes", "1,024 bytes"},
       .near_miss = {.after_evidence = {set(1024, nullptr)}}},
      {.rule = "cl-constant-memory-exceeded",
       .evidence = taking("constant int* n", {{"max_constant_bytes", 1023}}) +
                   Steps{buffer(), set(8, raw(kBuffer))},
       .fault = run_kernel(list({64}), nullptr, kNoResources),
       .says = {"1,023 bytes"},
       .near_miss = {.after_evidence = {buffer({{"size", 1023}})}}},
  };
}

std::vector<RuleCase> work_sizes() {
  return {
      {.rule = "cl-work-dimensions",
       .fault = with(run_kernel(list({64}), nullptr, -53), {{"work_dim", 4}}),
       .says = {"work_dim is 4"},
       .near_miss = {.fields = {{"work_dim", 3}}}},
      {.rule = "cl-global-size-zero",
       .fault = run_kernel(list({0}), nullptr, -63),
       .says = {"{0}"},
       .near_miss = {.fields = {{"global_work_size", list({1})}}}},
      {.rule = "cl-global-size-too-large",
       .evidence = limited({}, {{"address_bits", 32}}),
       .fault = run_kernel(list({uint64_t{1} << 32U}), nullptr, -63),
       .says = {"32-bit"},
       .near_miss = {.fields = {{"global_work_size", list({UINT32_MAX})}}}},
      {.rule = "cl-work-group-size-required",
       .evidence = limited({{"required_size", list({8, 1, 1})}}),
       .fault = run_kernel(list({64}), nullptr, -54),
       .says = {"{8, 1, 1}"},
       .near_miss = {.fields = {{"local_work_size", list({8})}}}},
      {.rule = "cl-work-group-zero",
       .fault = run_kernel(list({64}), list({0}), -54),
       .says = {"{0}"},
       .near_miss = {.fields = {{"local_work_size", list({1})}}}},
      {.rule = "cl-work-group-not-required-size",
       .evidence = limited({{"required_size", list({8, 1, 1})}}),
       .fault = run_kernel(list({64}), list({16}), -54),
       .says = {"{8, 1, 1}", "{16}"},
       .near_miss = {.fields = {{"local_work_size", list({8})}}}},
      {.rule = "cl-work-group-too-large",
       .evidence = limited({{"max_work_group_size", 32}}, {{"max_work_group_size", 256}}),
       .fault = run_kernel(list({64}), list({64}), -54),
       .says = {"allows 32", "allows 256"},
       .near_miss = {.fields = {{"local_work_size", list({32})}}}},
      {.rule = "cl-work-item-size-too-large",
       .evidence = limited({}, {{"max_work_item_sizes", list({32, 32, 32})}}),
       .fault = run_kernel(list({64}), list({64}), -55),
       .says = {"allows 32 there"},
       .near_miss = {.fields = {{"local_work_size", list({32})}}}},
      {.rule = "cl-global-size-not-multiple",
       .fault = run_kernel(list({100}), list({64}), -54),
       .says = {"36 over", "{128}"},
       .near_miss = {.fields = {{"global_work_size", list({128})}}}},
      {.rule = "cl-global-size-not-multiple",
       .variant = "above-nvidias-limit-for-the-kernel",
       .evidence = limited({{"max_work_group_size", 256}},
                           {{"max_work_group_size", 1024}, {"vendor", "NVIDIA Corporation"}}),
       .fault = run_kernel(list({4000}), list({1024}), -54),
       .says = {"928 over"},
       .near_miss = {.fields = {{"global_work_size", list({4096})}}}},
      {.rule = "cl-launch-too-heavy",
       .evidence = limited({{"max_work_group_size", 64}}),
       .fault = run_kernel(list({64}), list({64}), -54),
       .says = {"reports a limit of 64"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
  };
}

RULE_TESTS(OpenClArguments, arguments());
RULE_TESTS(OpenClWorkSizes, work_sizes());

}  // namespace
}  // namespace gputrace::testing::opencl
