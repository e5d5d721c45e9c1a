#include <gmock/gmock.h>

#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

using ::testing::HasSubstr;

Steps loaded(const Fields& limits = {}) {
  return device(limits) + Steps{source("kernel void blur(global int* n) {\n  *n = x;\n}")};
}

Step by_name(const char* name, int status) {
  return {"clCreateKernel", {{"program", kProgram}, {"kernel_name", name}}, status};
}

Step link(int status) {
  return in_context("clLinkProgram",
                    {{"num_input_programs", 1}, {"input_programs", list({kProgram})}}, status);
}

std::vector<RuleCase> programs() {
  return {
      {.rule = "cl-build-language-too-new",
       .evidence = loaded({{"version", "OpenCL 1.2"}}),
       .fault = build({{"options", "-cl-std=CL2.0"}}, -43),
       .says = {"-cl-std=CL2.0", "OpenCL 1.2"},
       .near_miss = {.fields = {{"options", "-cl-std=CL1.2"}}}},
      {.rule = "cl-build-option-invalid",
       .fault =
           build({{"build_log", "Invalid build option: -O9"}, {"options", "-D N=1 -w -O9"}}, -43),
       .says = {"\"-O9\" is refused"},
       .near_miss = {.fields = {{"build_log", "a.cl:2:3: error: no"}}, .status = -11}},
      {.rule = "cl-build-option-invalid",
       .variant = "no_log",
       .fault = build({{"options", "-I /my files"}}, -43),
       .says = {"\"files\"", "space"},
       .near_miss = {.status = -11},
       .is_only_likely = true},
      {.rule = "cl-build-include-missing",
       .fault = build({{"build_log", "a.cl:1:10: fatal error: 'b.h' file not found"}}, -11),
       .says = {"b.h", "-I"},
       .near_miss = {.fields = {{"build_log", "a.cl:1:10: error: expected a type"}}}},
      {.rule = "cl-build-type-unsupported",
       .evidence = loaded({{"extensions", "cl_khr_fp16"}}),
       .fault = build({{"build_log", "a.cl:2:1: error: double requires cl_khr_fp64"}}, -11),
       .says = {"does not have cl_khr_fp64"},
       .near_miss = {.evidence = loaded({{"extensions", "cl_khr_fp64"}})}},
      {.rule = "cl-build-undefined-function",
       .fault = build({{"build_log", "Error(s) while linking: \nCannot find symbol g"}}, -11),
       .says = {"symbol g"},
       .near_miss = {.fields = {{"build_log", "error: no"}}}},
      {.rule = "cl-build-error",
       .fault = build({{"build_log", "a.cl:2:8: error: no x"}}, -11),
       .says = {"line 2", "no x"},
       .near_miss = {.fields = {{"build_log", "a.cl:2:8: warning: error: x"}}}},
      {.rule = "cl-build-failed",
       .evidence = loaded(),
       .fault = build({{"build_log", "Compilation failed"}}, -11),
       .says = {"Compilation failed"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
      {.rule = "cl-link-input-not-compiled",
       .evidence = loaded() + Steps{build()},
       .fault = link(kBadOperation),
       .says = {"clCompileProgram"},
       .near_miss = {.evidence = loaded() + Steps{{"clCompileProgram", {{"program", kProgram}}}}}},
      {.rule = "cl-binary-invalid",
       .evidence = device({{"driver_version", "7.1"}}),
       .fault = in_context(
           "clCreateProgramWithBinary",
           {{"num_devices", 1}, {"device_list", list({kDevice})}, {"lengths", list({99})}}, -42),
       .says = {"99 bytes", "7.1"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
      {.rule = "cl-compiler-unavailable",
       .evidence = loaded(),
       .fault = build({}, -3),
       .says = {"\"Made-up GPU\" has no compiler"},
       .near_miss = {.status = kBadValue},
       .admits = "this device"},
      {.rule = "cl-program-has-kernels",
       .evidence = loaded() + Steps{build(), make_kernel("blur", 1)},
       .fault = build({}, kBadOperation),
       .says = {"clCreateKernel"},
       .near_miss = {.after_evidence = {{"clReleaseKernel", {{"kernel", kKernel}}}}}},
      {.rule = "cl-program-not-built",
       .evidence = loaded(),
       .fault = by_name("blur", -45),
       .says = {"never built"},
       .near_miss = {.after_evidence = {build()}}},
      {.rule = "cl-kernel-name-unknown",
       .evidence = loaded() + Steps{build({{"kernel_names", "sum;blur"}})},
       .fault = by_name("Blurr", -46),
       .says = {"\"blur\" and \"sum\"", "mean \"blur\""},
       .near_miss = {.status = -45}},
      {.rule = "cl-kernel-name-unknown",
       .variant = "left_out",
       .evidence = loaded() + Steps{build({{"kernel_names", "sum"}})},
       .fault = by_name("blur", -46),
       .says = {"#if"},
       .near_miss = {.status = -45}},
      {.rule = "cl-kernel-list-too-short",
       .evidence = loaded() + Steps{build({{"kernel_names", "sum;blur"}})},
       .fault = {"clCreateKernelsInProgram",
                 {{"program", kProgram}, {"num_kernels", 1}, {"kernels", kHost}},
                 kBadValue},
       .says = {"2 kernels"},
       .near_miss = {.fields = {{"num_kernels", 2}}}},
      {.rule = "cl-kernel-too-heavy",
       .evidence = loaded({{"max_work_group_size", 256}}) + Steps{build()},
       .fault = by_name("blur", kNoResources),
       .says = {"the program built", "256 work-items"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
  };
}

RULE_TESTS(OpenClPrograms, programs());

TEST(OpenClBuildLog, QuotesTheSourceLineInEachWayOfWritingThePlace) {
  for (const char* log :
       {"<kernel>:1:1: warning: hm\n<kernel>:2:8: error: no x\n  *n = x;\n",
        "error: /tmp/a.cl:2:8: no x", "error: a.cl:2:8 <Spelling=a.cl:9:1>: no x",
        "1:2:8: error: no x", "\"/tmp/OCL1.cl\", line 2: error: no x", "(2:0) : error : no x"}) {
    EXPECT_THAT(diagnose_steps(loaded() + Steps{build({{"build_log", log}}, -11)}).message(),
                HasSubstr("line 2 of the kernel source, is: no x. That line is \"*n = x;\""))
        << log;
  }
}

TEST(OpenClBuildLog, QuotesNoSourceForAnErrorInAHeader) {
  const Step failure = build({{"build_log", "./b.h:2:8: error: no x"}}, -11);
  EXPECT_THAT(diagnose_steps(loaded() + Steps{failure}).message(),
              ::testing::EndsWith("line 2 of ./b.h, is: no x."));
}

}  // namespace
}  // namespace gputrace::testing::opencl
