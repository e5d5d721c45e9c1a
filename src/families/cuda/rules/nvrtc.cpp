// CUDA source that NVRTC would not compile.

#include "families/compiler/build_errors.h"
#include "families/cuda/evidence.h"
#include "installation/compatibility.h"

namespace gputrace::cuda {
namespace {

bool compiles(const Case& c) { return c.is("nvrtcCompileProgram"); }

std::vector<std::string> options_of(const Case& c) {
  std::vector<std::string> options;
  for (const read::Value& option : c["options"].items()) options.emplace_back(option.text());
  return options;
}

// Of the last --gpu-architecture or -arch, whose value may be the next option.
std::string architecture_in(const std::vector<std::string>& options) {
  std::string value;
  for (size_t index = 0; index < options.size(); ++index) {
    const std::string& option = options[index];
    const size_t end = std::min(option.find_first_of("= "), option.size());
    if (option.substr(0, end) != "-arch" && option.substr(0, end) != "--gpu-architecture") continue;
    value = end < option.size()          ? option.substr(end + 1)
            : index + 1 < options.size() ? options[index + 1]
                                         : "";
  }
  return std::string(trimmed(value));
}

Verdict architecture_unsupported(const Case& c) {
  const std::string wanted = architecture_in(options_of(c));
  if (!compiles(c) || wanted.empty() || !compiler::error_about(c, {"--gpu-architecture"}))
    return std::nullopt;
  const uint64_t level = c.call.notes()["compiler_version"].number() % 1'000'000;
  const std::vector<uint64_t> known = c.call.notes()["architectures"].numbers();
  const std::optional<int> capability = model::parse_capability(wanted);
  const model::Architecture* gpu = capability ? model::architecture_of(*capability) : nullptr;
  std::string help = "pass one of those, as in -arch=sm_80 or -arch=compute_80";
  if (gpu != nullptr && gpu->last_level != 0 && std::cmp_greater(level, gpu->last_level)) {
    help = fmt::format(
        "for a {} GPU, use NVRTC from CUDA {} or older, or a build of the program for that",
        gpu->name, model::level_text(gpu->last_level));
  } else if (gpu != nullptr && level != 0 && std::cmp_less(level, gpu->first_level)) {
    help = fmt::format(
        "use NVRTC from CUDA {} or newer, or a build of the program for that; or compile to PTX "
        "for an older architecture",
        model::level_text(gpu->first_level));
  }
  return wrong(
      "options", wanted,
      fmt::format("the options ask for the architecture {}, which NVRTC{} does not have{}",
                  in_quotes(wanted),
                  level == 0 ? "" : " " + model::level_text(static_cast<int>(level)),
                  known.empty() ? "" : fmt::format("; it has sm_{}", fmt::join(known, ", sm_"))),
      help);
}

Verdict option_refused(const Case& c) {
  if (!compiles(c) || !c.status_is({"NVRTC_ERROR_INVALID_OPTION"})) return std::nullopt;
  const auto error = compiler::error_about(c, {""});
  const Reason reason = wrong(
      "options", "refused",
      fmt::format("the compiler refused the options {}{}",
                  in_quotes(joined(options_of(c), " "), 400), error ? ": " + error->message : ""),
      "leave that option out, or correct it: NVRTC takes only some of nvcc's options, one to each "
      "string");
  return error ? reason : likely(reason);
}

Verdict include_not_found(const Case& c) {
  const auto error = compiles(c) ? compiler::missing_include(c) : std::nullopt;
  if (!error) return std::nullopt;
  return compiler::quote_error(
      c, *error,
      "NVRTC searches no folder by itself: add the header's with -I, or pass its text to "
      "nvrtcCreateProgram. CUDA's own headers are in the toolkit's include folder, and the host's "
      "C and C++ headers cannot be used");
}

Verdict source_has_error(const Case& c) {
  const auto error = compiles(c) && c.status_is({"NVRTC_ERROR_COMPILATION"})
                         ? compiler::error_about(c, {""})
                         : std::nullopt;
  if (!error) return std::nullopt;
  return compiler::quote_error(c, *error, "mend that first, as later errors often follow from it");
}

const RuleSet kRules(
    kCuda, Priority::kArguments,
    {
        {.id = "nvrtc-architecture-unsupported",
         .explanation =
             "Each release of NVRTC compiles for a fixed list of GPUs. Frameworks ask for the GPU "
             "that they find, so one that is older or newer than the release fails here.",
         .failed = architecture_unsupported},
        {.id = "nvrtc-option-invalid",
         .explanation = "NVRTC refused an option: one that is misspelt, is only nvcc's, or came "
                        "with a later release.",
         .failed = option_refused},
        {.id = "nvrtc-include-missing",
         .explanation = "NVRTC is given the source as text, and finds headers only through -I or "
                        "among those that the program passed with it.",
         .failed = include_not_found},
        {.id = "nvrtc-build-error",
         .explanation = "The CUDA source does not compile. gputrace takes the log whether or not "
                        "the program asks for it.",
         .failed = source_has_error},
    });

}  // namespace
}  // namespace gputrace::cuda
