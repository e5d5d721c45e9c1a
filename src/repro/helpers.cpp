#include "repro/helpers.h"

#include <ranges>
#include <regex>
#include <set>

#include "model/kernel_source.h"

namespace gputrace::repro {
namespace {

// Also without any #, so that a macro's body is read like other code.
std::string without_strings(std::string_view code) {
  std::string rest;
  bool is_in_string = false;
  for (size_t at = 0; at < code.size(); ++at) {
    if (code[at] == '"' || code[at] == '\n') is_in_string = code[at] == '"' && !is_in_string;
    rest += is_in_string || code[at] == '#' ? ' ' : code[at];
    if (is_in_string && code[at] == '\\') ++at;
  }
  return rest;
}

}  // namespace

std::string helpers_for(std::string_view code, std::string_view helpers) {
  static const std::regex kDefinition(
      R"((?:^|\n)(?:#define ([A-Z]\w*)|static [^(;=\[]*?(\w+)[(;\[]))");
  std::vector<std::string> paragraphs;
  for (const auto& paragraph : std::views::split(helpers, std::string_view("\n\n")))
    paragraphs.emplace_back(trimmed({paragraph.begin(), paragraph.end()}));

  std::set<std::string, std::less<>> used;
  const auto use = [&](std::string_view text) {
    const std::string bare = without_strings(text);
    for (const std::string_view word : model::tokens_of(bare)) used.emplace(word);
  };
  use(code);
  std::string header;
  for (const std::string& paragraph : paragraphs | std::views::reverse) {
    std::smatch defined;
    const bool is_helper =
        !contains(paragraph, "#include") && std::regex_search(paragraph, defined, kDefinition);
    if (is_helper && !used.contains(defined.str(1) + defined.str(2))) continue;
    use(paragraph);
    header.insert(0, paragraph + (header.empty() ? "\n" : "\n\n"));
  }
  return header;
}

}  // namespace gputrace::repro
