#include "symbols/kernel_names.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <unordered_map>

#include "symbols/names.h"
#include "text/wording.h"

namespace gputrace::symbols {
namespace {

using Names = std::vector<std::string>;

bool is_element_type(std::string_view name) {
  return is_one_of(name,
                   "float double int long short char bool complex Half BFloat16 __half "
                   "__nv_bfloat16 half_t bfloat16_t");
}

// What nearly every instance of a template has: keywords, containers, and the ways of indexing.
bool says_nothing(std::string_view name) {
  return name.size() < 3 || std::isdigit(static_cast<unsigned char>(name.front())) != 0 ||
         is_one_of(name,
                   "true false void const signed unsigned lambda operator array tuple pair "
                   "integral_constant") ||
         contains_any(name, {"gpu_kernel", "OffsetCalculator", "WithCast", "WithoutCast", "wrapper",
                             "OpaqueType", "Metadata", "Policy", "policy", "__nv_dl_"});
}

// Of the template arguments that `text` starts with; zero if it starts with none.
size_t length_of_arguments(std::string_view text) {
  size_t length = 0;
  for (int depth = 0; length < text.size() && (depth > 0 || (length == 0 && text[0] == '<'));
       ++length)
    depth += text[length] == '<' ? 1 : text[length] == '>' ? -1 : 0;
  return length;
}

// The kernel's own name and then those in its template arguments, without namespaces or the
// parameters of functions. A lambda goes by the function that it is in.
Names names_in_template(std::string_view name) {
  Names names;
  std::vector<bool> hides;  // For each open parenthesis.
  for (size_t at = 0; at < name.size();) {
    const auto end = static_cast<size_t>(
        std::find_if_not(name.begin() + at, name.end(), is_word_character) - name.begin());
    if (end == at) {
      // A lambda's parameters may be all that shows the type of the elements.
      if (name[at] == '(') hides.push_back(!name.substr(0, at).ends_with("lambda"));
      if (name[at] == ')' && !hides.empty()) hides.pop_back();
      ++at;
      continue;
    }
    const std::string_view word = name.substr(at, end - at);
    const std::string_view rest = name.substr(end);
    const bool is_shown = hides.empty()
                              ? !rest.starts_with("::") && !rest.starts_with('*')
                              : hides.size() == 1 && !hides.front() && is_element_type(word);
    // Wider unsigned numbers are indices, as are those in a tuple.
    const bool is_index = word != "char" && name.substr(0, at).ends_with("unsigned ");
    if (is_shown && !is_index) names.emplace_back(word);
    at = word == "tuple" ? end + length_of_arguments(rest) : end;
  }
  return names;
}

// Some of CUTLASS's names defeat the demangler. Each part of one still follows its length.
Names names_in_symbol(std::string_view symbol) {
  Names names;
  bool is_in_arguments = false;
  for (size_t at = 0; at < symbol.size();) {
    size_t size = 0;
    const auto [end, error] = std::from_chars(symbol.begin() + at, symbol.end(), size);
    const auto start = static_cast<size_t>(end - symbol.begin());
    // A number that is a value or a back reference ends in E or _.
    if (error != std::errc() || size > symbol.size() - start || start == symbol.size() ||
        (is_in_arguments && contains("E_", symbol[start]))) {
      is_in_arguments = is_in_arguments || (!names.empty() && contains("IE", symbol[at]));
      at = std::max(at + 1, start);
      continue;
    }
    if (!is_in_arguments) names.clear();
    const std::string_view word = symbol.substr(start, size);
    const bool is_namespace = symbol.size() > start + size &&
                              std::isdigit(static_cast<unsigned char>(symbol[start + size])) != 0;
    if (!is_namespace) names.emplace_back(word);
    at = start + size;
  }
  return names;
}

std::string shorten(std::string_view symbol) {
  std::string whole = without_signature(demangle(symbol));
  const bool is_mangled = whole.starts_with("_Z");
  if (whole.size() <= kLongestKernelName || (!is_mangled && !contains_any(whole, {"<", "::"})))
    return whole;
  const Names names = is_mangled ? names_in_symbol(whole) : names_in_template(whole);
  if (names.empty()) return whole;
  const auto type = std::find_if(names.begin() + 1, names.end(), is_element_type);
  Names kept;
  size_t size = names.front().size() + (type == names.end() ? 0 : type->size());
  for (const std::string& name : std::span(names).subspan(1)) {
    if (is_element_type(name) || says_nothing(name) || std::ranges::count(kept, name) != 0)
      continue;
    size += name.size() + 2;
    if (size > kLongestKernelName + kLongestKernelName / 4 && !kept.empty()) break;
    kept.push_back(name);
  }
  if (type != names.end()) kept.push_back(*type);
  return kept.empty() ? names.front() : fmt::format("{}<{}>", names.front(), joined(kept));
}

}  // namespace

std::string short_kernel_name(std::string_view symbol) {
  // A listing asks for the same few again and again.
  constexpr size_t kMostRemembered = 2048;
  static std::unordered_map<std::string, std::string> known;
  if (known.size() == kMostRemembered) known.clear();
  const auto [entry, is_new] = known.try_emplace(std::string(symbol));
  if (is_new) entry->second = shorten(symbol);
  return entry->second;
}

}  // namespace gputrace::symbols
