#include "model/kernel_body.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Tokens = std::span<const std::string_view>;
using Use = KernelParameter::Use;

std::string_view token_at(Tokens tokens, size_t at) { return at < tokens.size() ? tokens[at] : ""; }

// Past the subscripts, members and closing brackets that follow a name.
size_t end_of_element(Tokens tokens, size_t at) {
  for (int depth = 0; at < tokens.size(); ++at) {
    const std::string_view token = tokens[at];
    if (depth == 0 && token != "[" && token != "." && token != ")" && tokens[at - 1] != ".") break;
    depth += (token == "[" ? 1 : 0) - (token == "]" ? 1 : 0);
  }
  return at;
}

bool is_step(std::string_view one, std::string_view other) {
  return one == other && (one == "+" || one == "-");
}

bool assigns(Tokens tokens, size_t at) {
  const std::string_view first = token_at(tokens, at);
  const std::string_view second = token_at(tokens, at + 1);
  if (first == "=") return second != "=";
  if (first == "<" || first == ">") return second == first && token_at(tokens, at + 2) == "=";
  return is_step(first, second) || (second == "=" && contains("+-*/%&|^", first));
}

}  // namespace

BodyReader::BodyReader(std::string_view source) {
  bool is_continued = false;
  while (!source.empty()) {
    const std::string_view line = trimmed(take_until(source, '\n'));
    if (!is_continued && !line.starts_with('#')) continue;
    std::vector<std::string_view> words;
    // The reader of tokens takes any # for the start of a directive.
    for (std::string_view rest = line; !rest.empty();)
      std::ranges::copy(tokens_of(take_until(rest, '#')), std::back_inserter(words));
    has_includes_ = has_includes_ || token_at(words, 0) == "include";
    if (token_at(words, 0) == "define") macros_.insert(token_at(words, 1));
    words_in_macros_.insert(words.begin(), words.end());
    is_continued = line.ends_with('\\');
  }
}

bool BodyReader::only_reads(Tokens tokens, size_t at) const {
  // The function, if any, that it is handed to. A macro may assign to its argument.
  std::string_view callee;
  int depth = 0;
  for (size_t open = at; open-- > 1 && tokens[open] != ";" && tokens[open] != "{";) {
    depth += (tokens[open] == ")" ? 1 : 0) - (tokens[open] == "(" ? 1 : 0);
    if (depth >= 0) continue;
    if (macros_.contains(tokens[open - 1])) return false;
    if (callee.empty()) callee = tokens[open - 1];
    depth = 0;
  }
  if (token_at(tokens, at + 1) != "[") return callee.starts_with("vload");
  size_t before = at - 1;
  while (before > 1 && tokens[before] == "(") --before;
  const std::string_view second_before = token_at(tokens, before - 1);
  const bool is_addressed = tokens[before] == "&" && second_before != "&";
  return !is_addressed && !is_step(tokens[before], second_before);
}

Use BodyReader::use_of(const KernelParameter& pointer, Tokens tokens) const {
  if (token_at(tokens, 0) != "{") return Use::kUnknown;
  Use use = has_includes_ || words_in_macros_.contains(pointer.name) ? Use::kUnknown : Use::kNone;
  for (size_t at = 1; at < tokens.size(); ++at) {
    if (tokens[at] != pointer.name || tokens[at - 1] == ".") continue;
    if (token_at(tokens, at + 1) == "[" && assigns(tokens, end_of_element(tokens, at + 1)))
      return Use::kWritten;
    // An array in a struct can be written through without an assignment in sight.
    use = std::min(use, pointer.type && only_reads(tokens, at) ? Use::kRead : Use::kUnknown);
  }
  return use;
}

}  // namespace gputrace::model
