// Libraries and functions that the dynamic loader could not find or use.

#include "diagnose/rule.h"
#include "families/loader/wanted_libraries.h"
#include "format/gpu_libraries.h"
#include "installation/obstacles.h"

namespace gputrace::loader {
namespace {

using namespace diagnose;
using Trouble = WantedLibraries::Trouble;
using Loads = std::vector<model::FailedLoad>;

constexpr int kLoaderGaveUp = 127;

Verdict function_missing(const Outcome& outcome) {
  const read::Value missing = outcome.process().fact("missing_symbol");
  if (!missing || outcome.ending.status != kLoaderGaveUp) return std::nullopt;
  const std::string_view symbol = missing["symbol"].text();
  const std::string_view importer = missing["importer"].text();
  const std::string_view stem =
      symbol.starts_with("cl") ? "libOpenCL" : model::stem_of(missing["version"].text());
  const model::LibraryCopies copies = model::loaded_copies(outcome.process());
  const auto library = std::ranges::find(copies, stem, &model::LibraryCopy::stem);
  return Reason{.why = fmt::format(
                    "{} calls {}, which {} does not have, so the loader ended the program",
                    importer.empty() ? "the program" : importer, symbol,
                    library != copies.end() ? library->describe() : "the library that was loaded"),
                .help =
                    "load a release of the library that is at least as new as the one the program "
                    "was built with; gputrace doctor lists the copies here"};
}

Verdict not_loaded(const read::Process& process, const Loads& loads, Trouble trouble) {
  if (loads.empty()) return std::nullopt;
  const WantedLibraries wanted(process, loads);
  if (wanted.trouble() != trouble) return std::nullopt;
  Reason reason{Confidence::kLikely, wanted.text(), wanted.help()};
  if (trouble == Trouble::kRefused || !std::ranges::all_of(loads, is_driver)) return reason;
  const Reason absence = absence_of_driver(process);
  if (trouble == Trouble::kAbsent && !process.fact("launch")) return likely(absence);
  reason.help = absence.help;
  return reason;
}

// cuDNN loads its parts inside the first call that needs them, and only then.
template <Trouble kTrouble>
Verdict inside_call(const Case& c) {
  if (c.call.status_has({Word::kBadValue, Word::kNoMemory, Word::kNotFound}) ||
      (!c.call.failed() && !c.died_inside()))
    return std::nullopt;
  const bool says_so = c.status_is({"CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
                                    "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE",
                                    "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE"});
  Loads loads = model::failed_loads(c.process());
  std::erase_if(loads, [&](const model::FailedLoad& load) {
    const bool is_earlier_part = says_so && model::stem_of(load.name).starts_with("libcudnn");
    return (load.time_ns < c.call.start_ns && !is_earlier_part) ||
           (c.call.failed() && load.time_ns > c.call.end_ns) || is_driver(load) ||
           !format::is_gpu_library(base_name(load.name)) ||
           base_name(load.name).starts_with("libnccl-");  // Its plug-ins are all optional.
  });
  Verdict reason = not_loaded(c.process(), loads, kTrouble);
  if (reason && says_so) reason->confidence = Confidence::kConfirmed;
  return reason;
}

// The traced library that it is, or is a part of, if a program needs that to use the GPU.
const api::Library* essential(const model::FailedLoad& load) {
  for (const api::Library& library : api::built_in_catalog().libraries()) {
    const std::string_view stem = model::stem_of(load.name);
    const std::string_view file = library.annotations.argument("file");
    if (!is_one_of(library.name, "cupti nccl") &&
        (stem == file || stem.starts_with(std::string(file) + "_")))
      return &library;
  }
  return nullptr;
}

// Programs probe for optional libraries all the time, so something must tie one to the ending.
bool is_tied(const Outcome& outcome, const model::FailedLoad& load) {
  const Ties& ties = outcome.ties;
  if (outcome.process().fact("refusal") || ties.words().names_file(model::stem_of(load.name)) ||
      (!load.plugin.name.empty() && ties.words().names_file(model::stem_of(load.plugin.name))))
    return true;
  if (load.time_ns < outcome.last_progress_ns) return false;
  if (const api::Library* library = essential(load);
      library != nullptr && ties.words().names_library(*library))
    return true;
  // An older trace does not say which function asked.
  return load.stack ? ties.was_ended_by_caller(load.stack)
                    : !ties.exception() && outcome.ending.gave_up() && essential(load) != nullptr;
}

// MPI and hwloc try every plug-in that they have, and an OpenCL driver has rules of its own.
bool stopped_a_back_end(const model::FailedLoad& load) {
  const std::string_view file = base_name(load.plugin.name);
  return !load.plugin.gpu_library.empty() && model::driver_of_library(file) == nullptr &&
         !format::starts_with_any(file, "hwloc_ mca_ libuct_ libucm_ libucc_ libucx_ libnccl-");
}

bool is_for_opencl(const model::FailedLoad& load) {
  return (load.plugin.name.empty() ? base_name(load.name) : load.plugin.gpu_library)
      .starts_with("libOpenCL");
}

bool has_nvidia_driver(const read::Process& process) {
  return model::cuda_driver(process) != nullptr ||
         std::ranges::any_of(model::installed_copies(process), [](const model::LibraryCopy& copy) {
           return !copy.link_named("libcuda.so.1").empty() && !contains(copy.path, "/stubs/");
         });
}

// Whether a GPU would have been within reach, had the library loaded.
bool has_gpu_behind(const model::FailedLoad& load, const Outcome& outcome) {
  const read::Process& process = outcome.process();
  const model::Machine machine = model::Machine::of(process);
  if (is_for_opencl(load)) {
    return std::ranges::any_of(process.facts("opencl_vendor"), [&](const read::Value& vendor) {
      const model::GpuDriver* driver = model::driver_of_library(vendor["library"].text());
      return driver != nullptr && model::has_gpu_for(*driver, machine);
    });
  }
  const bool found_none = std::ranges::any_of(outcome.searches, [](const read::Call& search) {
    return search.status_has({Word::kNoStart}) && search.signature->family == api::Family::kCuda;
  });
  if (found_none || model::hiding_of(model::nvidia_driver(), machine) ||
      model::stub_driver(process) != nullptr)
    return false;
  return has_nvidia_driver(process) || model::has_gpu_for(model::nvidia_driver(), machine);
}

bool has_cuda_runtime(const read::Process& process) {
  return std::ranges::any_of(model::gpu_libraries(process), [](const model::Library& library) {
    return library.stem.starts_with("libcudart");
  });
}

// Beside a back end that loaded, one that lacks only the likes of nvJPEG is an extra.
bool was_needed(const model::FailedLoad& load, const read::Process& process) {
  if (load.plugin.name.empty()) return essential(load) != nullptr;
  return stopped_a_back_end(load) && (essential(load) != nullptr || !has_cuda_runtime(process));
}

template <Trouble kTrouble>
Verdict never_loaded(const Outcome& outcome) {
  Loads loads = model::failed_loads(outcome.process());
  std::erase_if(
      loads, [&](const model::FailedLoad& load) { return !was_needed(load, outcome.process()); });
  Verdict reason = not_loaded(outcome.process(), loads, kTrouble);
  if (!reason) return reason;
  reason->denies_gpu = std::ranges::any_of(
      loads, [&](const model::FailedLoad& load) { return has_gpu_behind(load, outcome); });
  if (!reason->denies_gpu && !std::ranges::any_of(loads, is_for_opencl) &&
      !has_nvidia_driver(outcome.process())) {
    reason->why += ". There is no NVIDIA driver here either";
    reason->help = absence_of_driver(outcome.process()).help + "; then " + reason->help;
  }
  // A library that is asked for by name may be one that the program can do without.
  if (reason->denies_gpu && std::ranges::all_of(loads, stopped_a_back_end) &&
      kTrouble != Trouble::kRefused && !has_cuda_runtime(outcome.process()))
    reason->confidence = Confidence::kConfirmed;
  return reason;
}

std::vector<std::string> worked_without_plugin(const Outcome& outcome) {
  Loads loads = model::failed_loads(outcome.process());
  std::erase_if(loads, [&](const model::FailedLoad& load) {
    return !stopped_a_back_end(load) || (!outcome.did_work && was_needed(load, outcome.process()));
  });
  if (loads.empty()) return {};
  return {"The program did without a plug-in: " + WantedLibraries(outcome.process(), loads).text() +
          "."};
}

template <Trouble kTrouble>
Verdict before_ending(const Outcome& outcome) {
  if (!outcome.ending.is_bad() && !outcome.ties.has_trouble()) return std::nullopt;
  Loads loads = model::failed_loads(outcome.process());
  std::erase_if(loads, [&](const model::FailedLoad& load) { return !is_tied(outcome, load); });
  Verdict reason = not_loaded(outcome.process(), loads, kTrouble);
  if (!reason) return reason;
  if (const read::Value refusal = outcome.process().fact("refusal")) {
    if (refusal["was_run_directly"].number() != 0) reason->confidence = Confidence::kConfirmed;
    reason->why =
        fmt::format("the loader refused to start {}: {}", refusal["program"].text(), reason->why);
    return reason;
  }
  if (!outcome.ties.has_trouble()) return std::nullopt;
  reason->why += ". No GPU work succeeded after that";
  return reason;
}

template <Trouble kTrouble>
Rule loading_rule(std::string_view id, std::string_view explanation) {
  return {.id = id,
          .explanation = explanation,
          .failed = inside_call<kTrouble>,
          .never_returned = inside_call<kTrouble>,
          .ended = before_ending<kTrouble>,
          .unused = never_loaded<kTrouble>,
          .notes = kTrouble == Trouble::kAbsent ? worked_without_plugin : nullptr};
}

const RuleSet kLoadingRules(
    api::Family::kNone, Priority::kInstallation,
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
            "The program tried to load a GPU library, or a plug-in that needs one, and a file was "
            "not found. It then failed, or did without the GPU that is there. A library that a "
            "healthy program merely probes for is not a fault."),
    });

}  // namespace
}  // namespace gputrace::loader
