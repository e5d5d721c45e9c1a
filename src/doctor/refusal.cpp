#include "doctor/refusal.h"

#include <algorithm>
#include <fstream>
#include <iterator>

#include "doctor/survey.h"
#include "format/gpu_libraries.h"
#include "installation/libraries.h"

namespace gputrace::doctor {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr int kNotFound = 127;
constexpr int kLacksVersion = 1;
constexpr size_t kMostWords = 512;

void add_words(std::string_view text, Words& words) {
  for (const std::string_view word : split(text, " \t\r\n\"'`;&|()")) {
    if (words.size() < kMostWords) words.emplace_back(word);
  }
}

// The words that a shell or a wrapper script may have run.
Words words_within(const Words& command, const fs::path& program) {
  Words words;
  for (const std::string& word : std::span(command).subspan(1)) add_words(word, words);
  Words scripts = {program};
  if (!words.empty() && words.front().ends_with(".sh")) scripts.push_back(words.front());
  for (const fs::path script : scripts) {
    std::error_code absent;
    if (!fs::is_regular_file(script, absent) || read_elf(script)) continue;
    std::ifstream file(script);
    for (std::string line; words.size() < kMostWords && std::getline(file, line);)
      add_words(line.substr(0, line.find('#')), words);
    // As in "$(dirname "$0")/program".
    for (const std::string& word : Words(words)) {
      if (contains(word, '/')) words.push_back(script.parent_path() / base_name(word));
    }
  }
  return words;
}

std::optional<Refusal> refusal_of(const fs::path& program, int exit_status, const Loader& loader) {
  const Dependencies linked = loader.dependencies_of(program);
  if (linked.empty() || linked.front().elf.interpreter.empty()) return std::nullopt;
  Refusal refusal{program, false, {}, {}};
  std::ranges::copy_if(linked, std::back_inserter(refusal.wanted),
                       [](const Dependency& each) { return !each.would_load(); });
  // Versions are checked only once every file has been found.
  const bool all_are_found = std::ranges::all_of(
      refusal.wanted, [](const Dependency& each) { return each.elf.machine != 0; });
  const auto concerns_gpu = [&](const Dependency& each) {
    return format::is_gpu_library(base_name(each.name)) ||
           format::is_gpu_library(base_name(linked[each.needed_by].name));
  };
  if (exit_status != (all_are_found ? kLacksVersion : kNotFound) ||
      std::ranges::none_of(refusal.wanted, concerns_gpu))
    return std::nullopt;
  refusal.installed = survey_copies(loader, {linked});
  std::erase_if(refusal.installed, [&](const model::LibraryCopy& copy) {
    return std::ranges::none_of(refusal.wanted, [&](const Dependency& each) {
      return model::stem_of(each.name) == copy.stem;
    });
  });
  return refusal;
}

}  // namespace

std::optional<Refusal> find_refusal(const Words& command, int exit_status,
                                    FindProgram find_program) {
  const std::optional<fs::path> program = find_program(command.front());
  if (!program || (exit_status != kNotFound && exit_status != kLacksVersion)) return std::nullopt;
  Loader loader;
  if (std::optional<Refusal> refusal = refusal_of(*program, exit_status, loader)) {
    refusal->was_run_directly = true;
    return refusal;
  }
  // Any program may exit with 1, so that says too little about one that is merely named.
  if (exit_status != kNotFound) return std::nullopt;
  for (const std::string& word : words_within(command, *program)) {
    constexpr std::string_view kSetting = "LD_LIBRARY_PATH=";
    if (word.starts_with(kSetting)) {
      // What a shell made of it cannot be known here.
      if (contains(word, '$') || word == kSetting) return std::nullopt;
      loader.set_library_path(word.substr(kSetting.size()));
    } else if (const std::optional<fs::path> named = find_program(word)) {
      if (std::optional<Refusal> refusal = refusal_of(*named, exit_status, loader)) return refusal;
    }
  }
  return std::nullopt;
}

}  // namespace gputrace::doctor
