#include <gmock/gmock.h>

#include "families/cuda/rule_case.h"

namespace gputrace::testing::cuda {
namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilation = 6;
constexpr int kInternalError = 11;
constexpr int kProgram = 0x10;

Steps program(const char* source) {
  return {{"nvrtcCreateProgram", {{"prog", kProgram}, {"src", source}, {"name", "mix.cu"}}}};
}

Step compile(const char* option, const char* log, int status) {
  return {"nvrtcCompileProgram",
          {{"prog", kProgram}, {"numOptions", 1}, {"options", list({option})}, {"build_log", log}},
          status};
}

Step compile_for(const char* architecture, int release) {
  return with(compile(architecture, "nvrtc: error: invalid value for --gpu-architecture (-arch)",
                      kInvalidOption),
              {{"compiler_version", release}, {"architectures", list({75, 80})}});
}

std::vector<RuleCase> rows() {
  const Change other_option = {{{"build_log", "nvrtc: error: unrecognized option -x found"}}};
  return {
      {.rule = "nvrtc-architecture-unsupported",
       .variant = "too_old",
       .fault = compile_for("-arch=sm_61", 13000),
       .says = {"\"sm_61\"", "NVRTC 13.0", "it has sm_75, sm_80", "Pascal", "CUDA 12.9 or older"},
       .near_miss = other_option},
      {.rule = "nvrtc-architecture-unsupported",
       .variant = "too_new",
       .fault = compile_for("--gpu-architecture=compute_90", 11020),
       .says = {"\"compute_90\"", "CUDA 11.8 or newer"},
       .near_miss = other_option},
      {.rule = "nvrtc-option-invalid",
       .fault = compile("-O9", "nvrtc: error: unrecognized option -O9 found", kInvalidOption),
       .says = {"unrecognized option -O9"},
       .near_miss = {.status = kInternalError}},
      {.rule = "nvrtc-include-missing",
       .fault =
           compile("-w", "mix.cu(1): catastrophic error: cannot open source file \"window.cuh\"",
                   kCompilation),
       .says = {"window.cuh", "-I"},
       .near_miss = {{{"build_log", "mix.cu(1): error: expected a \";\""}}}},
  };
}

CUDA_RULE_TESTS(Nvrtc, rows());

TEST(Nvrtc, TheFirstErrorIsQuotedWithItsSourceLine) {
  const Diagnosed result = diagnose_steps(
      program("int a;\nint b = gain;\nint c = bias;\n") +
      Steps{compile("-w",
                    "mix.cu(1): warning #177-D: variable \"a\" was never referenced\n"
                    "mix.cu(2): error: identifier \"gain\" is undefined\n"
                    "mix.cu(3): error: identifier \"bias\" is undefined\n",
                    kCompilation)});
  EXPECT_EQ(result.rule(), "nvrtc-build-error");
  for (const char* part : {"\"gain\" is undefined", "int b = gain;", "1 more error"})
    EXPECT_THAT(result.message(), ::testing::HasSubstr(part));
}

TEST(Nvrtc, WithNoLogNoErrorIsNamed) {
  EXPECT_EQ(
      diagnose_steps(program("int b = gain;") + Steps{compile("-w", "", kCompilation)}).rule(),
      "status-nvrtc-error-compilation");
}

}  // namespace
}  // namespace gputrace::testing::cuda
