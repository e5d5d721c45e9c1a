// For each rule about versions: a trace that it explains, a near miss, and one with too little
// evidence.
#include <gmock/gmock.h>

#include <csignal>

#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr int kOldCudnnInternalError = 4;
constexpr int kCudnnExecutionFailed = 5000;
constexpr int kCublasNotInitialized = 1;
constexpr int kCublasInvalidValue = 7;
constexpr int kCublasExecutionFailed = 13;
constexpr int kStub = 34;
constexpr int kInsufficientDriver = 35;
constexpr int kInvalidDeviceFunction = 98;
constexpr int kNoDevice = 100;
constexpr int kNoImage = 209;
constexpr int kInvalidPtx = 218;
constexpr int kUnknown = 999;
constexpr const char* kNoSuchFile = "cannot open shared object file: No such file or directory";

// A machine, and then what a program does on it. Each step gives a copy.
struct Story {
  TraceBuilder trace;

  Story with(const std::string& topic, const Fields& fields) const {
    return {TraceBuilder(trace).fact(topic, fields)};
  }
  Story loads(const std::string& path) const { return {TraceBuilder(trace).module(path)}; }
  Story driver(const std::string& level) const {
    return {TraceBuilder(trace).module("/usr/lib/libcuda.so.1", "libcuda.so.1", level)};
  }
  Story gpu(int major, int minor) const {
    return with("cuda_device",
                {{"ordinal", 0}, {"name", "Made-up GPU"}, {"major", major}, {"minor", minor}});
  }
  Story release(const std::string& api, int number) const {
    return {TraceBuilder(trace).release(api, number)};
  }
  Story seeks(const std::string& name, const std::string& error = kNoSuchFile) const {
    return with("load", {{"name", name}, {"error", error}});
  }
  Story has(const std::string& path) const { return with("installed", {{"path", path}}); }
  Story sets(const std::string& name, const std::string& value) const {
    return with("variable", {{"name", name}, {"value", value}});
  }
  Story calls(const std::string& symbol, const Fields& fields = {}) const {
    return {TraceBuilder(trace).call(symbol, fields)};
  }
  Story exits(int status) const { return {TraceBuilder(trace).exits(status)}; }
  Story dies_of(const std::string& symbol, int status, const Fields& fields = {}) const {
    return {TraceBuilder(trace).call(symbol, fields, status).exits(1)};
  }
  Story fails_to_allocate(int status) const {
    return dies_of("cudaMalloc", status, {{"size", 64}});
  }
  Story fails_to_launch(int status) const {
    return dies_of("cudaLaunchKernel", status,
                   {{"func", list({0x400, "fill"})},
                    {"gridDim", list({1, 1, 1})},
                    {"blockDim", list({32, 1, 1})}});
  }
  Story fails_to_multiply(int status, int lda = 4) const {
    return calls("cublasCreate_v2", {{"handle", 0x10}})
        .dies_of("cublasSgemm_v2", status,
                 {{"handle", 0x10},
                  {"m", 4},
                  {"n", 4},
                  {"k", 4},
                  {"alpha", 1},
                  {"A", 0x1000},
                  {"lda", lda},
                  {"B", 0x2000},
                  {"ldb", 4},
                  {"beta", 1},
                  {"C", 0x3000},
                  {"ldc", 4}});
  }
  Story ends_inside(const std::string& symbol, int signal) const {
    return {
        TraceBuilder(trace).enter(symbol).wait_ms(90'000).ending("signal", {{"signal", signal}})};
  }
};

struct Examples {
  std::string rule;
  Story fault;
  std::vector<std::string> phrases;
  Story near_miss;
  Story unproven;
};

void PrintTo(const Examples& examples, std::ostream* stream) {
  *stream << examples.rule;
}  // NOLINT(readability-identifier-naming): GoogleTest's

const Story kBare;

std::vector<Examples> loading_examples() {
  const Story lacking =
      kBare.with("missing_symbol", {{"symbol", "cudaGraphLaunch"}, {"version", "libcudart.so.12"}});
  const Story seeks_7 = kBare.seeks("libcudnn.so.7");
  return {
      {"library-missing",
       seeks_7.exits(1),
       {"libcudnn.so.7 (cuDNN 7) could not be loaded"},
       seeks_7.exits(0),
       seeks_7},
      {"library-wrong-version",
       seeks_7.has("/opt/libcudnn.so.8").exits(1),
       {"cuDNN 7", "cuDNN 8 (/opt/libcudnn.so.8)"},
       seeks_7.has("/opt/libcudnn.so.8")
           .calls("cudaMalloc", {{"devPtr", 0x7000}, {"size", 64}})
           .exits(1),
       seeks_7.exits(1)},
      {"library-not-on-path",
       seeks_7.has("/opt/old/libcudnn.so.7").exits(1),
       {"is installed in /opt/old"},
       seeks_7.has("/opt/old/libcudnn.so.7")
           .seeks("/opt/old/libcudnn.so.7", "")
           .loads("/opt/old/libcudnn.so.7")
           .exits(1),
       seeks_7.exits(1)},
      {"library-refused",
       kBare.seeks("libcudnn.so.7", "wrong ELF class: ELFCLASS32").exits(1),
       {"ELFCLASS32"},
       seeks_7.exits(1),
       kBare.seeks("libcudnn.so.7", "").exits(1)},
      {"library-function-missing",
       lacking.loads("/opt/libcudart.so.12.0.107").exits(127),
       {"cudaGraphLaunch", "12.0.107"},
       lacking.exits(0),
       kBare.exits(127)},
  };
}

std::vector<Examples> driver_examples() {
  const Story driver = kBare.driver("12.2");
  const Story kernel_module = driver.with("system", {{"nvidia_driver", "470.42.01"}});
  const Story cublas_10_2 = kBare.loads("/opt/libcublas.so.10.2.2.89");
  const Story unexplained = driver.dies_of("cublasCreate_v2", kCublasNotInitialized);
  return {
      {"cuda-stub-driver",
       kBare.loads("/cuda/stubs/libcuda.so").fails_to_allocate(kStub),
       {"/cuda/stubs/libcuda.so"},
       kBare.loads("/cuda/stubs/libcublas.so").driver("12.2").fails_to_allocate(kNoDevice),
       unexplained},
      {"cuda-no-driver",
       kBare.seeks("libcuda.so.1").fails_to_allocate(kInsufficientDriver),
       {"libcuda.so.1"},
       driver.fails_to_allocate(kInsufficientDriver),
       kBare.fails_to_allocate(kInsufficientDriver)},
      {"cuda-driver-too-old",
       driver.loads("/opt/libcudart.so.13.0.96").fails_to_allocate(kInsufficientDriver),
       {"CUDA 13.0", "580.65.06", "is for CUDA 12.2"},
       driver.loads("/opt/libcudart.so.12.9.79").fails_to_allocate(kUnknown),
       driver.fails_to_allocate(kInsufficientDriver)},
      {"cuda-library-newer-than-driver",
       cublas_10_2.driver("10.1").dies_of("cublasCreate_v2", kCublasNotInitialized),
       {"10.2.2.89", "is for CUDA 10.1"},
       kBare.loads("/opt/libcublas.so.10.2.1.243")
           .driver("10.1")
           .dies_of("cublasCreate_v2", kCublasNotInitialized),
       kBare.loads("/opt/libcublas.so.10")
           .driver("10.1")
           .dies_of("cublasCreate_v2", kCublasNotInitialized)},
      {"cuda-call-needs-newer-driver",
       driver.loads("/opt/libcudart.so.12.9.79").fails_to_allocate(36),
       {"is for CUDA 12.2", "from CUDA 12.9"},
       driver.loads("/opt/libcudart.so.12.9.79").calls("cudaMalloc", {{"devPtr", 0x7000}}).exits(0),
       unexplained},
      {"cuda-driver-parts-differ",
       kernel_module.fails_to_allocate(803),
       {"/usr/lib/libcuda.so.1", "470.42.01"},
       kernel_module.fails_to_allocate(804),
       unexplained},
      {"cuda-forward-compatibility-refused",
       kernel_module.fails_to_allocate(804),
       {"470.42.01"},
       kernel_module.fails_to_allocate(803),
       unexplained},
      {"cuda-devices-hidden",
       driver.sets("CUDA_VISIBLE_DEVICES", "").fails_to_allocate(kNoDevice),
       {"hides every GPU"},
       driver.sets("CUDA_VISIBLE_DEVICES", "0").fails_to_allocate(kNoDevice),
       driver.sets("CUDA_VISIBLE_DEVICES", "3").fails_to_allocate(kNoDevice)},
      {"cuda-no-device",
       kernel_module.with("device_node", {{"path", "/dev/nvidiactl"}, {"usable", 0}})
           .fails_to_allocate(kNoDevice),
       {"may not open /dev/nvidiactl"},
       Story{TraceBuilder(driver.trace).call("cudaGetDeviceCount", {}, kNoDevice)}.exits(0),
       kBare.fails_to_allocate(kNoDevice)},
      {"cuda-driver-did-not-start",
       kernel_module.fails_to_allocate(kUnknown),
       {"/dev/nvidia-uvm"},
       driver.calls("cudaMalloc", {{"devPtr", 0x7000}, {"size", 64}}).fails_to_allocate(kUnknown),
       Story{TraceBuilder(driver.trace).dropped(9)}.fails_to_allocate(kUnknown)},
  };
}

std::vector<Examples> architecture_examples() {
  const Story ampere = kBare.driver("12.2").gpu(8, 6);
  const Story cuda_8 = kBare.driver("11.0")
                           .loads("/opt/libcudart.so.8.0.61")
                           .loads("/opt/libcudnn.so.5.1.10")
                           .release("cudnn", 500);
  const Story cuda_13 = kBare.driver("13.0").loads("/opt/libcublas.so.13.1.0.3");
  const Story pascal = kBare.driver("12.9").gpu(6, 1);
  const Story unexplained = ampere.fails_to_launch(kUnknown);
  return {
      {"cuda-no-code-for-gpu",
       ampere.loads("/opt/libcudart.so.10.2.89").fails_to_launch(kNoImage),
       {"\"fill\"", "8.6", "CUDA 10.2, predates this GPU"},
       ampere.fails_to_launch(kInvalidPtx),
       ampere.fails_to_launch(kInvalidDeviceFunction)},
      {"cuda-ptx-too-new",
       ampere.loads("/opt/libcudart.so.12.4.127").fails_to_launch(222),
       {"CUDA 12.4", "is for CUDA 12.2"},
       ampere.loads("/opt/libcudart.so.12.4.127").fails_to_launch(kInvalidPtx),
       kBare.driver("11.0").loads("/opt/libcudart.so.11.2.152").fails_to_launch(kInvalidPtx)},
      {"cuda-ptx-refused",
       ampere.fails_to_launch(kInvalidPtx),
       {"8.6"},
       ampere.fails_to_launch(222),
       kBare.fails_to_launch(kInvalidPtx)},
      {"cuda-jit-missing",
       ampere.fails_to_launch(221),
       {"libnvidia-ptxjitcompiler"},
       ampere.fails_to_launch(223),
       unexplained},
      {"cuda-jit-disabled",
       ampere.fails_to_launch(223),
       {"8.6"},
       ampere.fails_to_launch(221),
       unexplained},
      {"cudnn-dropped-gpu",
       pascal.loads("/opt/libcudnn.so.9.11.0").dies_of("cudnnCreate", kCudnnExecutionFailed),
       {"9.11.0", "7.5 or more", "6.1"},
       pascal.loads("/opt/libcudnn.so.9.10.2").dies_of("cudnnCreate", kCudnnExecutionFailed),
       pascal.loads("/opt/libcudnn.so.9").dies_of("cudnnCreate", kCudnnExecutionFailed)},
      {"cuda-toolkit-dropped-gpu",
       cuda_13.gpu(7, 0).fails_to_multiply(kCublasExecutionFailed),
       {"CUDA 13.x", "Volta", "12.9 was the last"},
       cuda_13.gpu(7, 5).fails_to_multiply(kCublasExecutionFailed),
       cuda_13.fails_to_multiply(kCublasExecutionFailed)},
      {"cuda-gpu-newer-than-libraries",
       cuda_8.gpu(7, 5).dies_of("cudnnCreate", kOldCudnnInternalError),
       {"cuDNN 5.1.10", "7.5", "is fine"},
       cuda_8.gpu(7, 5).dies_of("cudnnCreate", kOldCudnnInternalError,
                                {{"free_bytes", 1 << 20}, {"total_bytes", 1 << 30}}),
       cuda_8.dies_of("cudnnCreate", kOldCudnnInternalError)},
      {"cuda-jit-stall",
       cuda_8.gpu(7, 5).ends_inside("cudnnCreate", SIGINT),
       {"compiling PTX", "7.5"},
       cuda_8.gpu(6, 1).ends_inside("cudnnCreate", SIGINT),
       cuda_8.ends_inside("cudnnCreate", SIGINT)},
  };
}

std::vector<Examples> mix_examples() {
  const Story front = kBare.driver("11.0").loads("/a/libcudnn.so.8.2.1").release("cudnn", 800);
  const Story cublas = kBare.driver("12.9").loads("/a/libcublas.so.12.4.5.8");
  const Story unnamed =
      kBare.driver("12.9").loads("/a/libcublas.so.12").loads("/b/libcublasLt.so.12");
  return {
      {"mixed-cudnn-parts",
       front.loads("/b/libcudnn_ops_infer.so.8.5.0").ends_inside("cudnnCreate", SIGABRT),
       {"libcudnn.so.8.2.1 in /a", "libcudnn_ops_infer.so.8.5.0 in /b"},
       front.loads("/b/libcudnn_ops_infer.so.8.2.1").ends_inside("cudnnCreate", SIGABRT),
       front.loads("/b/libcudnn_ops_infer.so.8.5.0").calls("cudnnCreate").exits(1)},
      {"mixed-cublas-parts",
       cublas.loads("/b/libcublasLt.so.12.1.3.1").dies_of("cublasCreate_v2", kCublasNotInitialized),
       {"12.4.5.8", "12.1.3.1"},
       cublas.loads("/a/libcublasLt.so.12.4.5.8")
           .loads("/b/libcublasLt.so.11.11.3.6")
           .dies_of("cublasCreate_v2", kCublasNotInitialized),
       unnamed.dies_of("cublasCreate_v2", kCublasNotInitialized)},
      {"mixed-toolkits",
       cublas.loads("/b/libcudart.so.11.8.89").fails_to_multiply(kCublasExecutionFailed),
       {"CUDA 12.x", "CUDA 11.8"},
       cublas.loads("/b/libcudart.so.12.1.105").fails_to_multiply(kCublasExecutionFailed),
       cublas.fails_to_multiply(kCublasExecutionFailed)},
      {"mixed-cublas-refused-arguments",
       cublas.loads("/b/libcublasLt.so.12.1.3.1").fails_to_multiply(kCublasInvalidValue),
       {"12.4.5.8", "12.1.3.1"},
       cublas.loads("/b/libcublasLt.so.12.1.3.1").fails_to_multiply(kCublasInvalidValue, 1),
       unnamed.fails_to_multiply(kCublasInvalidValue)},
  };
}

class VersionRule : public ::testing::TestWithParam<Examples> {};

TEST_P(VersionRule, ExplainsItsFault) {
  const Diagnosed result(GetParam().fault.trace);
  ASSERT_EQ(result.rule(), GetParam().rule) << result.message();
  for (const std::string& phrase : GetParam().phrases)
    EXPECT_THAT(result.message(), HasSubstr(phrase));
  EXPECT_FALSE(result.diagnosis.findings.front().reason.help.empty());
}

TEST_P(VersionRule, StaysQuietOnANearMiss) {
  const Diagnosed result(GetParam().near_miss.trace);
  EXPECT_NE(result.rule(), GetParam().rule) << result.message();
}

TEST_P(VersionRule, ConfirmsNothingWithoutTheEvidence) {
  const Diagnosed result(GetParam().unproven.trace);
  EXPECT_FALSE(result.rule() == GetParam().rule && result.is_confirmed()) << result.message();
}

INSTANTIATE_TEST_SUITE_P(Loading, VersionRule, ::testing::ValuesIn(loading_examples()));
INSTANTIATE_TEST_SUITE_P(Driver, VersionRule, ::testing::ValuesIn(driver_examples()));
INSTANTIATE_TEST_SUITE_P(Architecture, VersionRule, ::testing::ValuesIn(architecture_examples()));
INSTANTIATE_TEST_SUITE_P(Mix, VersionRule, ::testing::ValuesIn(mix_examples()));

TEST(Versions, AnUnknownGpuIsNeverCalledUnsupported) {
  const Story future = kBare.driver("13.0")
                           .gpu(15, 0)
                           .loads("/opt/libcudart.so.13.0.96")
                           .loads("/opt/libcudnn.so.9.19.0");
  EXPECT_THAT(Diagnosed(future.dies_of("cudnnCreate", kCudnnExecutionFailed).trace).message(),
              Not(HasSubstr("predate")));
  EXPECT_THAT(Diagnosed(future.fails_to_launch(kNoImage).trace).message(),
              HasSubstr("15.0 (unknown to this gputrace)"));
}

TEST(Versions, ARuntimeThatIsLinkedInDoesNotTakeTheVersionOfASharedOne) {
  // No module has come yet, so the call has none, as when CUPTI announces it.
  const Story failed{TraceBuilder(kBare.driver("12.2").trace)
                         .call("cudaMalloc", {{"size", 64}}, kInsufficientDriver)};
  const Diagnosed result(failed.loads("/plugin/libcudart.so.13.0.96").exits(1).trace);
  EXPECT_EQ(result.rule(), "cuda-driver-too-old");
  EXPECT_FALSE(result.is_confirmed());
  EXPECT_THAT(result.message(), Not(HasSubstr("13.0")));
}

TEST(Versions, ARuntimeThatIsLinkedInShowsItsReleaseByWhatItAsksTheDriverFor) {
  const Diagnosed result(kBare.driver("12.2")
                             .with("requested_level", {{"level", 13000}})
                             .fails_to_allocate(kInsufficientDriver)
                             .trace);
  EXPECT_THAT(result.message(), HasSubstr("linked into the program is from CUDA 13.x"));
}

TEST(Versions, AMixInAHealthyRunIsOnlyANote) {
  const Diagnosed result(kBare.loads("/a/libcudnn.so.8.2.1")
                             .loads("/b/libcudnn_ops_infer.so.8.5.0")
                             .calls("cudnnCreate")
                             .exits(0)
                             .trace);
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.notes, ::testing::ElementsAre(HasSubstr("8.5.0")));
}

}  // namespace
}  // namespace gputrace::testing
