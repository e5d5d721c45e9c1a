#include "repro/c_text.h"

#include <fmt/format.h>

#include <cmath>

#include "text/wording.h"

namespace gputrace::repro {
namespace {

bool is_printable(char c) { return c >= ' ' && c <= '~'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    // Two question marks would start a trigraph.
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?')) literal += '\\';
    literal += is_printable(c) ? std::string(1, c)
               : c == '\n'     ? "\\n"
                               : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

std::string c_comment(std::string_view text) {
  std::string comment;
  for (const char c : text) {
    if (c == '?' && comment.ends_with('?')) continue;
    comment += c == '\n' || c == '\t' ? ' ' : is_printable(c) && c != '\\' ? c : '_';
  }
  return comment;
}

std::string c_paragraph(std::string_view text, std::string_view indent) {
  const std::string start = fmt::format("{}//", indent);
  std::string lines;
  std::string line = start;
  for (const std::string& word : split<std::string>(c_comment(text))) {
    if (line != start && line.size() + 1 + word.size() > kColumns)
      lines += std::exchange(line, start) + '\n';
    line += ' ' + word;
  }
  return lines + line + '\n';
}

std::string c_identifier(std::string_view text) {
  constexpr size_t kLongest = 28;
  std::string name;
  char previous = '_';
  for (const char c : text.substr(0, kLongest)) {
    const bool belongs = is_lower(c) || is_upper(c) || (is_digit(c) && !name.empty());
    const bool starts_word = !belongs || (is_upper(c) && is_lower(previous));
    if (starts_word && !name.empty() && name.back() != '_') name += '_';
    if (belongs) name += c;
    previous = c;
  }
  if (name.ends_with('_')) name.pop_back();
  return lower_case(name);
}

std::string c_integer(uint64_t bits, bool is_negative) {
  const auto number = static_cast<int64_t>(bits);
  if (number == INT64_MIN && is_negative) return "INT64_MIN";
  return number >= 0 || is_negative ? std::to_string(number) : fmt::format("{:#x}", bits);
}

std::string c_real(double number, bool is_single) {
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  std::string text =
      is_single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
  if (!contains_any(text, {".", "e"})) text += ".0";
  return is_single ? text + 'f' : text;
}

std::string c_wrapped(std::string_view statement, std::string_view indent) {
  std::string lines;
  std::string line(indent);
  bool is_in_string = false;
  bool has_piece = false;
  for (size_t start = 0, at = 0; at < statement.size(); ++at) {
    if (statement[at] == '"') is_in_string = !is_in_string;
    if (statement[at] == '\\') ++at;
    if (at + 1 < statement.size() && (is_in_string || !statement.substr(at).starts_with(", ")))
      continue;
    std::string_view piece = statement.substr(start, at + 1 - start);
    if (has_piece && line.size() + piece.size() > kColumns) {
      lines += std::exchange(line, fmt::format("{}    ", indent)) + '\n';
      piece.remove_prefix(1);
    }
    line += piece;
    has_piece = true;
    start = at + 1;
  }
  return lines + line;
}

}  // namespace gputrace::repro
