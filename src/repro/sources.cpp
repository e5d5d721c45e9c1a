#include "repro/sources.h"

#include "repro/c_text.h"

namespace gputrace::repro {
namespace {

constexpr std::string_view kLargerBound =
    "A run with a larger GPUTRACE_MAX_SIZE keeps it, up to 16 MiB.";

bool is_whole(const read::Value& text) {
  return text.full_length == 0 && text.text() != read::kLostText;
}

// As sharing leaves them: <dir3>, <secret>.
bool has_placeholder(std::string_view text) {
  for (const std::string_view after :
       split(text.substr(std::min(text.size(), text.find('<'))), "<")) {
    const std::string_view stem = after.substr(0, after.find_first_of("0123456789>"));
    if (contains(after, '>') &&
        is_one_of(stem,
                  "arg text dir name file lib function hidden secret id user host domain source"))
      return true;
  }
  return false;
}

bool was_withheld(const read::Process& process, std::string_view source) {
  if (const read::Value told = process.fact("shared")["has_source"]) return told.number() == 0;
  // An older copy does not say, but has an outline in its place.
  const std::string_view last_line = source.substr(source.rfind('\n') + 1);
  return process.is_shared() &&
         (source.starts_with("<source>") || last_line.starts_with("function ") ||
          (last_line.starts_with("kernel ") && last_line.ends_with(");")));
}

bool includes_files(std::string_view source) {
  return std::ranges::any_of(split(source, "\n"), [](std::string_view line) {
    line = trimmed(line);
    return line.starts_with('#') && trimmed(line.substr(1)).starts_with("include");
  });
}

// Folders to search matter only to source that includes files, which has its own caveat.
std::string without_folders(std::string_view options) {
  std::string rest;
  bool is_folder = false;
  for (const std::string_view word : split(options)) {
    if (!is_folder && !word.starts_with("-I")) rest += fmt::format("{} ", word);
    is_folder = word == "-I";
  }
  return rest;
}

}  // namespace

std::string source_file(Draft& draft, const Step& step, const std::vector<read::Value>& pieces,
                        const api::Parameter& parameter) {
  std::string source;
  for (const read::Value& piece : pieces) source += piece.text();
  const bool is_opencl = step.call.family() == api::Family::kOpencl;
  const std::string purpose = draft.purpose_of({step.id, step.call.subject().number()});
  const std::string stem = parameter.name == "headers" ? "header"
                           : purpose.empty()           ? "kernels"
                                                       : purpose;
  const std::string_view extension = is_opencl                     ? ".cl"
                                     : parameter.name == "headers" ? ".cuh"
                                                                   : ".cu";
  const read::Process& process = draft.aim.process();
  if (was_withheld(process, source)) {
    draft.missing.emplace_back(
        "The kernels' source was withheld from this copy. `gputrace share --keep-source` keeps "
        "it.");
    return fmt::format("load_text({})", c_string(stem + std::string(extension)));
  }
  const std::string name = draft.add_file(stem, extension, source);
  if (!std::ranges::all_of(pieces, is_whole))
    draft.missing.push_back(fmt::format("The source in {} is not whole. {}", name, kLargerBound));
  if (process.is_shared() && has_placeholder(source))
    draft.caveats.push_back(
        fmt::format("Sharing may have hidden a name or a secret in {}. `gputrace share "
                    "--no-redact` hides none.",
                    name));
  if (includes_files(source))
    draft.caveats.push_back(fmt::format(
        "{} has an #include, and no trace holds the files that a compiler reads from disk.", name));
  return fmt::format("load_text({})", name);
}

std::string text_literal(Draft& draft, const Step& step, const read::Value& text,
                         const api::Parameter& parameter) {
  const std::string title = Draft::title_of(step, parameter.name);
  if (!is_whole(text))
    draft.missing.push_back(fmt::format("{} is not whole. {}", title, kLargerBound));
  if (draft.aim.process().is_shared() && has_placeholder(without_folders(text.text())))
    draft.missing.push_back(fmt::format(
        "Part of {} was withheld from this copy. `gputrace share --keep-text` keeps it.", title));
  if (parameter.name == "fname")
    draft.caveats.push_back(fmt::format("{} names a file, which no trace holds.", title));
  return c_string(text.text());
}

}  // namespace gputrace::repro
