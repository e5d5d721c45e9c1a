// Making and building programs.
#include <cctype>
#include <utility>

#include "families/compiler/build_errors.h"
#include "families/opencl/evidence.h"
#include "text/spelling.h"

namespace gputrace::opencl {
namespace {

using namespace compiler;
using model::CompilerError;

bool builds(const Case& c) {
  return c.is_any({"clBuildProgram", "clCompileProgram", "clLinkProgram"});
}

bool refuses_options(const Case& c) {
  return c.status_is(
      {"CL_INVALID_BUILD_OPTIONS", "CL_INVALID_COMPILER_OPTIONS", "CL_INVALID_LINKER_OPTIONS"});
}

bool compiler_refused(const Case& c) {
  return c.status_is(
      {"CL_BUILD_PROGRAM_FAILURE", "CL_COMPILE_PROGRAM_FAILURE", "CL_LINK_PROGRAM_FAILURE"});
}

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  bool is_quoted = false;
  for (std::string word; const char character : std::string(text) + ' ') {
    if (character == '"') is_quoted = !is_quoted;
    if (is_quoted || std::isspace(static_cast<unsigned char>(character)) == 0) {
      word += character;
    } else if (!word.empty()) {
      words.push_back(std::exchange(word, {}));
    }
  }
  return words;
}

constexpr std::string_view kStandardOptions =
    "-w -Werror -g -cl-single-precision-constant -cl-denorms-are-zero -cl-opt-disable "
    "-cl-fp32-correctly-rounded-divide-sqrt -cl-strict-aliasing -cl-uniform-work-group-size "
    "-cl-no-subgroup-ifp -cl-mad-enable -cl-no-signed-zeros -cl-unsafe-math-optimizations "
    "-cl-finite-math-only -cl-fast-relaxed-math -cl-kernel-arg-info -cl-std=CL1.1 -cl-std=CL1.2 "
    "-cl-std=CL2.0 -cl-std=CL3.0 -create-library -enable-link-options";

// Those that are not -D, -I or the value of one.
std::vector<std::string> plain_options(const Case& c) {
  std::vector<std::string> options;
  bool is_value = false;
  for (std::string& word : words_of(c["options"].text())) {
    const bool takes_value = word == "-D" || word == "-I";
    if (!is_value && !word.starts_with("-D") && !word.starts_with("-I"))
      options.push_back(std::move(word));
    is_value = takes_value;
  }
  return options;
}

bool complains_of(std::string_view log, const std::string& option) {
  return std::ranges::any_of(std::array{": {}\n", ": '{}'", " '{}'", " \"{}\""}, [&](auto form) {
    return contains(log, fmt::format(fmt::runtime(form), option));
  });
}

Verdict language_too_new(const Case& c) {
  if (!builds(c) || !(refuses_options(c) || compiler_refused(c))) return std::nullopt;
  const Value device = device_of(c);
  const int has = version_in(device["version"].text());
  const std::string log = log_of(c);
  const std::optional<CompilerError> error = CompilerError::first_in(log);
  if (error && error->line != 0) return std::nullopt;
  for (const std::string& option : plain_options(c)) {
    if (!option.starts_with("-cl-std=")) continue;
    const bool log_says_so = contains(log, "-cl-std");
    if (!log_says_so && (has == 0 || version_in(option) <= has)) continue;
    return wrong(
        "options", option,
        fmt::format("the option {} asks for a version of the language that {} does not compile{}",
                    option, name_of(device),
                    has == 0 ? "" : "; it is " + in_quotes(device["version"].text())),
        "ask for no more than CL_DEVICE_OPENCL_C_VERSION, or leave -cl-std out");
  }
  return std::nullopt;
}

Verdict option_refused(const Case& c) {
  if (!builds(c) || !(refuses_options(c) || compiler_refused(c))) return std::nullopt;
  const std::string log = log_of(c) + '\n';
  const std::optional<CompilerError> error = CompilerError::first_in(log);
  if (!refuses_options(c) && error && error->line != 0) return std::nullopt;
  const std::vector<std::string> standard = words_of(kStandardOptions);
  const std::vector<std::string> options = plain_options(c);
  auto refused = std::ranges::find_if(
      options, [&](const std::string& option) { return complains_of(log, option); });
  const bool log_names_it = refused != options.end();
  if (!log_names_it && !refuses_options(c)) return std::nullopt;
  if (!log_names_it) {
    refused = std::ranges::find_if(options, [&](const std::string& option) {
      return std::ranges::count(standard, option) == 0;
    });
  }
  if (refused == options.end()) {
    return likely(wrong(
        "options", "refused",
        fmt::format("the compiler refused the options {}{}", in_quotes(c["options"].text(), 400),
                    log.size() == 1 ? "" : ", saying " + in_quotes(log_of(c))),
        "take them out one at a time; quote a path that has a space in it"));
  }
  const std::string_view meant = closest(*refused, standard);
  const Reason reason = wrong(
      "options", *refused,
      fmt::format("{} {}, among the options {}", in_quotes(*refused),
                  log_names_it ? "is refused by the compiler" : "is not an option of OpenCL's",
                  in_quotes(c["options"].text(), 400)),
      !refused->starts_with('-') ? "quote a path or a value that has a space in it"
      : !meant.empty() && meant != *refused
          ? fmt::format("did you mean {}?", meant)
          : "leave it out; one vendor's options are refused by the others");
  return log_names_it ? reason : likely(reason);
}

Verdict include_not_found(const Case& c) {
  const auto error = missing_include(c);
  if (!error) return std::nullopt;
  return quote_error(c, *error,
                     "add the header's folder to the options with -I; a relative path starts at "
                     "the working folder, not at the kernel's file");
}

Verdict extension_lacking(const Case& c) {
  for (const std::string_view extension : {"cl_khr_fp64", "cl_khr_fp16"}) {
    const auto error = error_about(c, {extension});
    const Value device = device_of(c);
    if (!error || !device["extensions"] || has_extension(device, extension)) continue;
    Reason reason = quote_error(c, *error, "use float on this device");
    reason.why += fmt::format(". {} does not have {}", name_of(device), extension);
    return reason;
  }
  return std::nullopt;
}

Verdict function_undefined(const Case& c) {
  const auto error = error_about(
      c, {"Cannot find symbol", "undefined reference", "undefined symbol", "Unresolved extern"});
  if (!error) return std::nullopt;
  return quote_error(c, *error,
                     "define that function, or link the program that does; a function marked "
                     "inline also needs static");
}

Verdict source_has_error(const Case& c) {
  const auto error = error_about(c, {""});
  if (!error) return std::nullopt;
  return quote_error(c, *error,
                     "mend that first, as later errors often follow from it; clGetProgramBuildInfo "
                     "gives the whole log");
}

Verdict failed_without_error(const Case& c) {
  if (!compiler_refused(c)) return std::nullopt;
  const std::string log = log_of(c);
  return likely(
      {.why = fmt::format("the compiler for {} refused the program, {}", name_of(device_of(c)),
                          log.empty() ? "and the trace has no log of it"
                                      : "and its log is " + in_quotes(log, 400)),
       .help = "build the same source with another compiler, such as PoCL's, to get a message; if "
               "it builds there, try -cl-opt-disable here",
       .shown = {"program", "options"}});
}

Verdict binary_refused(const Case& c) {
  const bool loads = c.is("clCreateProgramWithBinary");
  if (loads ? std::ranges::count(c["lengths"].numbers(), 0) != 0
            : c.call.name().starts_with("clCreateProgramWithIL") && c["length"].is_null()) {
    return wrong(loads ? Key("lengths") : Key("length"), "empty",
                 "the binary has a length of 0 bytes", "check that its file was found and read");
  }
  if (!c.status_is({"CL_INVALID_BINARY"})) return std::nullopt;
  const Object* program = given(c, "program");
  const Value size = (program == nullptr ? c.call : program->created)["lengths"].item(0);
  const std::vector<Value> devices = devices_of(c.model, c.call);
  const Value device = devices.empty() ? Value{} : devices.front();
  return likely(
      {.why = fmt::format("the binary{} is not for {}{}: it was made for another device or driver, "
                          "or is cut short",
                          size ? " of " + exact_bytes(size.number()) : "", name_of(device),
                          device["driver_version"]
                              ? " with driver " + in_quotes(device["driver_version"].text())
                              : ""),
       .help =
           "delete the program's cache of binaries, and build from source when one is refused"});
}

Verdict no_compiler(const Case& c) {
  if (!c.status_is({"CL_COMPILER_NOT_AVAILABLE", "CL_LINKER_NOT_AVAILABLE"})) return std::nullopt;
  return Reason{.why = fmt::format("the driver of {} has no {}", name_of(device_of(c)),
                                   c.is("clLinkProgram") ? "linker" : "compiler"),
                .help =
                    "install the driver's compiler library, or load a binary that the vendor's "
                    "offline compiler made"};
}

Verdict still_has_kernels(const Case& c) {
  const Object* program = builds(c) ? given(c, "program") : nullptr;
  if (program == nullptr || !c.status_is({"CL_INVALID_OPERATION"})) return std::nullopt;
  for (const Object* kernel : c.model.objects().live(
           [](const Object& each) { return api::is(each.type, Word::kKernel); })) {
    if (kernel->created["program"].number() != program->handle) continue;
    return wrong(
        "program", "has kernels",
        fmt::format("the program cannot be built again while {} is alive", described(c, *kernel)),
        "release its kernels first, or make a second program from the same source");
  }
  return std::nullopt;
}

Verdict input_not_compiled(const Case& c) {
  if (!c.is("clLinkProgram") || !c.model.saw_everything()) return std::nullopt;
  for (const uint64_t handle : c["input_programs"].numbers()) {
    const Object* input = c.model.objects().find("cl_program", handle);
    if (input == nullptr || !input->created["strings"] ||
        (input->described && input->described->name() == "clCompileProgram"))
      continue;
    return wrong("input_programs", "not compiled",
                 fmt::format("{} has not been through clCompileProgram", described(c, *input)),
                 "compile each input with clCompileProgram, not clBuildProgram, before linking");
  }
  return std::nullopt;
}

const RuleSet kRules(
    kOpenCl, Priority::kResources,
    {
        {.id = "cl-build-language-too-new",
         .explanation = "-cl-std names a version of OpenCL C that the device does not compile. An "
                        "OpenCL 3.0 device need not have OpenCL C 2.0.",
         .failed = language_too_new},
        {.id = "cl-build-option-invalid",
         .explanation = "The compiler refused an option: one that is misspelt or another vendor's, "
                        "or half of a path with a space in it.",
         .failed = option_refused},
        {.id = "cl-build-include-missing",
         .explanation = "The driver is given the source as text, so it does not know which folder "
                        "that came from, and finds headers only through -I.",
         .failed = include_not_found},
        {.id = "cl-build-type-unsupported",
         .explanation = "double and half are extensions, which many small GPUs lack.",
         .failed = extension_lacking},
        {.id = "cl-build-undefined-function",
         .explanation = "The source compiled, but calls a function that nothing defines.",
         .failed = function_undefined},
        {.id = "cl-build-error",
         .explanation = "The kernel source does not compile. gputrace takes the build log whether "
                        "or not the program asks for it. Lines count from the start of the first "
                        "string that the program was made from.",
         .failed = source_has_error},
        {.id = "cl-link-input-not-compiled",
         .explanation = "clLinkProgram takes compiled objects and libraries only.",
         .failed = input_not_compiled},
        {.id = "cl-build-failed",
         .explanation = "The build failed, and its log names no error. Compilers do that when they "
                        "crash or run out of room.",
         .failed = failed_without_error},
        {.id = "cl-binary-invalid",
         .explanation = "A program binary only suits the device and the driver that made it.",
         .failed = binary_refused},
        {.id = "cl-compiler-unavailable",
         .explanation = "A driver for an embedded device need not have a compiler or a linker.",
         .failed = no_compiler},
        {.id = "cl-program-has-kernels",
         .explanation = "A program cannot be built again while kernels made from it are alive.",
         .failed = still_has_kernels},
    });

}  // namespace
}  // namespace gputrace::opencl
