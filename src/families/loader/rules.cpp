// Libraries that are missing, or are not the real thing.
#include <fmt/format.h>

#include <algorithm>

#include "diagnose/rules/versions/setup.h"
#include "diagnose/rules/versions/wanted_libraries.h"
#include "model/cuda_state.h"

namespace gputrace::diagnose {
namespace {

using versions::WantedLibraries;
using Trouble = WantedLibraries::Trouble;
using Loads = std::vector<model::FailedLoad>;

constexpr int kLoaderGaveUp = 127;

constexpr std::string_view kDriverHelp =
    "install NVIDIA's driver and check it with nvidia-smi; in a container, pass the GPU in (docker "
    "run --gpus all); in Colab, choose a GPU runtime";

bool starts_cuda(const Case& c) {
  return c.status_is({"cudaErrorInsufficientDriver", "cudaErrorNoDevice", "cudaErrorStubLibrary",
                      "CUDA_ERROR_STUB_LIBRARY"}) ||
         versions::starts_library(c);
}

std::string driver_evidence(const read::Process& process) {
  const bool has_node = std::ranges::any_of(
      process.facts("device_node"),
      [](const read::Value& node) { return node["path"].text().starts_with("/dev/nvidia"); });
  if (has_node || process.fact("system")["nvidia_module"])
    return "libcuda.so.1, the driver's library, could not be loaded, although the kernel's part of "
           "the driver is there";
  return "there is no NVIDIA driver here: libcuda.so.1 could not be loaded, and there is no "
         "/dev/nvidia* device";
}

bool is_driver(const model::FailedLoad& load) { return model::stem_of(load.name) == "libcuda"; }

Verdict no_driver(const Case& c) {
  if (!starts_cuda(c) || model::cuda_driver(c.process()) != nullptr) return std::nullopt;
  if (std::ranges::any_of(model::failed_loads(c.process()), is_driver))
    return Reason{.why = driver_evidence(c.process()), .help = std::string(kDriverHelp)};
  if (c.model.cuda().driver_version() == 0) {
    return Reason{.why = "there is no NVIDIA driver here: the runtime gave its version as 0",
                  .help = std::string(kDriverHelp)};
  }
  if (!c.status_is({"cudaErrorInsufficientDriver"}) || versions::driver_of(c.model))
    return std::nullopt;
  return Reason{.confidence = Confidence::kLikely,
                .why =
                    "no driver library was loaded, so the driver is missing, or else too old for "
                    "this runtime",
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
  const bool says_so = versions::has_status(c, {"cudaErrorStubLibrary", "CUDA_ERROR_STUB_LIBRARY"});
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

Verdict function_missing(const Outcome& outcome) {
  const read::Value missing = outcome.process().fact("missing_symbol");
  if (!missing || outcome.ending.status != kLoaderGaveUp) return std::nullopt;
  const std::string_view symbol = missing["symbol"].text();
  const std::string_view importer = missing["importer"].text();
  const std::string_view stem =
      symbol.starts_with("cl") ? "libOpenCL" : model::stem_of(missing["version"].text());
  const std::optional<versions::Component> library = versions::component_of(outcome.model, stem);
  return Reason{
      .why = fmt::format("{} calls {}, which {} does not have, so the loader ended the program",
                         importer.empty() ? "the program" : importer, symbol,
                         library ? library->copy.describe() : "the library that was loaded"),
      .help =
          "load a release of the library that is at least as new as the one the program was built "
          "with; gputrace doctor lists the copies here"};
}

Verdict not_loaded(const read::Process& process, const Loads& loads, Trouble trouble) {
  if (loads.empty()) return std::nullopt;
  const WantedLibraries wanted(process, loads);
  if (wanted.trouble() != trouble) return std::nullopt;
  if (trouble == Trouble::kAbsent && std::ranges::all_of(loads, is_driver) &&
      !process.fact("launch"))
    return Reason{Confidence::kLikely, driver_evidence(process), std::string(kDriverHelp)};
  const bool is_only_driver = trouble != Trouble::kRefused && std::ranges::all_of(loads, is_driver);
  return Reason{Confidence::kLikely, wanted.text(),
                is_only_driver ? std::string(kDriverHelp) : wanted.help()};
}

// cuDNN loads its parts inside the first call that needs them, and only then.
template <Trouble kTrouble>
Verdict inside_call(const Case& c) {
  const std::string_view status = c.call.status_name();
  const auto says = [&](std::string_view word) {
    return status.find(word) != std::string_view::npos;
  };
  if (says("BAD_PARAM") || says("INVALID_VALUE") || says("ALLOC") ||
      (!c.call.failed() && c.ending.thread != c.call.thread))
    return std::nullopt;
  const bool says_so = says("SUBLIBRARY_LOADING_FAILED") || says("SUBLIBRARY_UNAVAILABLE");
  Loads loads = model::failed_loads(c.process());
  std::erase_if(loads, [&](const model::FailedLoad& load) {
    const bool is_earlier_part = says_so && model::stem_of(load.name).starts_with("libcudnn");
    return (load.time_ns < c.call.start_ns && !is_earlier_part) ||
           (c.call.failed() && load.time_ns > c.call.end_ns) || is_driver(load);
  });
  Verdict reason = not_loaded(c.process(), loads, kTrouble);
  if (reason && says_so) reason->confidence = Confidence::kConfirmed;
  return reason;
}

template <Trouble kTrouble>
Verdict before_ending(const Outcome& outcome) {
  if (!outcome.ending.is_bad()) return std::nullopt;
  Loads loads = model::failed_loads(outcome.process());
  std::erase_if(loads, [&](const model::FailedLoad& load) {
    return load.time_ns < outcome.last_progress_ns;
  });
  Verdict reason = not_loaded(outcome.process(), loads, kTrouble);
  if (!reason) return reason;
  if (const read::Value refusal = outcome.process().fact("refusal")) {
    if (refusal["was_run_directly"].number() != 0) reason->confidence = Confidence::kConfirmed;
    reason->why =
        fmt::format("the loader refused to start {}: {}", refusal["program"].text(), reason->why);
    return reason;
  }
  if (!outcome.ending.is_own_doing()) return std::nullopt;
  reason->why += ". No GPU work succeeded after that";
  return reason;
}

template <Trouble kTrouble>
Rule loading_rule(std::string_view id, std::string_view explanation) {
  return {id, explanation, inside_call<kTrouble>, inside_call<kTrouble>, before_ending<kTrouble>};
}

const RuleSet kDriverRules(
    Priority::kInstallation,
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
         .failed = no_driver},
    });

const RuleSet kLoadingRules(
    Priority::kInstallation,
    {
        {.id = "library-function-missing",
         .explanation = "The program was built with a newer release of a library than the one that "
                        "was loaded, and called a function that the older one lacks.",
         .ended = function_missing},
        loading_rule<Trouble::kOtherVersion>(
            "library-wrong-version",
            "A program asks for a library by its soname, such as libcudnn.so.7, and no other "
            "release can stand in for it. Several releases can be installed side by side."),
        loading_rule<Trouble::kRefused>(
            "library-refused",
            "The loader found the library but could not use it: it lacks a symbol or a library of "
            "its own, is another release under a borrowed name, is damaged, or is for another "
            "architecture."),
        loading_rule<Trouble::kOffThePath>(
            "library-not-on-path",
            "The library is installed, but not where the loader looks: the program's rpath, "
            "LD_LIBRARY_PATH as it was when the program started, and the folders that ldconfig "
            "knows."),
        loading_rule<Trouble::kAbsent>(
            "library-missing",
            "The program tried to load a GPU library that was not found, and then failed. A "
            "library that a healthy program merely probes for is not a fault."),
    });

}  // namespace
}  // namespace gputrace::diagnose
