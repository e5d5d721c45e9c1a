// No driver at all, or only the toolkit's stub of one.

#include "families/cuda/builds.h"
#include "families/loader/wanted_libraries.h"

namespace gputrace::cuda {
namespace {

using loader::driver_evidence;
using loader::kDriverHelp;

bool starts_cuda(const Case& c) {
  return c.status_is(
             {"cudaErrorInsufficientDriver", "cudaErrorNoDevice", "cudaErrorStubLibrary"}) ||
         starts_library(c);
}

Verdict no_driver(const Case& c) {
  if (!starts_cuda(c) || model::cuda_driver(c.process()) != nullptr) return std::nullopt;
  if (std::ranges::any_of(model::failed_loads(c.process()), loader::is_driver))
    return Reason{.why = driver_evidence(c.process()), .help = std::string(kDriverHelp)};
  if (devices_of(c.model).driver_version() == 0) {
    return Reason{.why = "there is no NVIDIA driver here: the runtime gave its version as 0",
                  .help = std::string(kDriverHelp)};
  }
  if (!c.status_is({"cudaErrorInsufficientDriver"}) || driver_of(c.model)) return std::nullopt;
  return Reason{.confidence = Confidence::kLikely,
                .why =
                    "no driver library was loaded, so the driver is missing, or else too old for "
                    "this runtime",
                .help = std::string(kDriverHelp)};
}

Verdict raised_for_want_of_driver(const Outcome& outcome) {
  if (!raised_insufficient_driver(outcome.ending) ||
      std::ranges::none_of(model::failed_loads(outcome.process()), loader::is_driver))
    return std::nullopt;
  return Reason{.why = driver_evidence(outcome.process()) +
                       ". The runtime calls a missing driver insufficient",
                .help = std::string(kDriverHelp)};
}

Reason stub_reason(const read::Module* driver) {
  return {.why = fmt::format("{} is the toolkit's stub of the driver, which is only for linking "
                             "and refuses every call",
                             driver == nullptr ? "the libcuda that was loaded" : driver->path),
          .help =
              "take the stub's folder out of LD_LIBRARY_PATH, the program's rpath and ld.so.conf, "
              "so that the real driver's libcuda.so.1 is found"};
}

Verdict stub_refused(const Case& c) {
  const bool says_so = c.failure_with({"cudaErrorStubLibrary"}) != nullptr;
  if (!says_so && (!starts_cuda(c) || model::stub_driver(c.process()) == nullptr))
    return std::nullopt;
  Reason reason = stub_reason(model::cuda_driver(c.process()));
  reason.is_always_a_fault = true;
  return reason;
}

Verdict stub_loaded(const Outcome& outcome) {
  const read::Module* stub = model::stub_driver(outcome.process());
  // With calls to go by, one of them is the better culprit.
  if (stub == nullptr || outcome.last_call != nullptr) return std::nullopt;
  return stub_reason(stub);
}

// The runtime, linked into a program, shows itself only by loading the driver and asking for its
// private tables.
std::vector<std::string> linked_runtime(const read::Process& process) {
  const auto& signatures = process.signatures();
  const bool is_seen =
      std::ranges::any_of(model::gpu_libraries(process),
                          [](const auto& each) { return each.stem.starts_with("libcudart"); }) ||
      std::ranges::any_of(signatures, [](const read::Signature& each) {
        return each.family == kCuda && !is_driver(each);
      });
  if (is_seen || (std::ranges::count(signatures, "cuGetExportTable", &read::Signature::name) == 0 &&
                  std::ranges::count(model::failed_loads(process), "libcuda.so.1",
                                     &model::FailedLoad::name) == 0))
    return {};
  return {
      fmt::format("If the program has the CUDA runtime linked in, as {}, its cuda* calls "
                  "were not seen, only the driver calls that they made.",
                  process.fact("python") ? "some wheels do" : "nvcc does by default")};
}

const RuleSet kRules(
    kCuda, Priority::kInstallation,
    {
        {.id = "cuda-stub-driver",
         .explanation = "The CUDA toolkit ships a libcuda.so in a folder named stubs, so that "
                        "programs can be linked on machines with no driver. If it is found at run "
                        "time, it hides the real driver.",
         .failed = stub_refused,
         .ended = stub_loaded},
        {.id = "cuda-no-driver",
         .explanation = "Every CUDA library needs libcuda.so.1, which comes with NVIDIA's driver "
                        "and not with the toolkit. Without it, the runtime says that the driver is "
                        "too old, and cuDNN and cuBLAS say that they are not initialised.",
         .failed = no_driver,
         .ended = raised_for_want_of_driver,
         .not_seen = linked_runtime},
    });

}  // namespace
}  // namespace gputrace::cuda
