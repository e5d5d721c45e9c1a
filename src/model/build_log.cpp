#include "model/build_log.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "text/strings.h"

namespace gputrace::model {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kLongestLine = 1000;

// Zero, and nothing taken, unless `rest` starts with a number.
uint64_t take_number(std::string_view& rest) {
  uint64_t number = 0;
  const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr;
  rest.remove_prefix(static_cast<size_t>(end - rest.data()));
  return number;
}

// What a line has before and after its label. A warning, or quoted source, may hold the word too.
std::optional<std::pair<std::string_view, std::string_view>> split_at_label(std::string_view line) {
  constexpr std::array<std::string_view, 7> kLabels = {
      "error:", "error :", "Error:", "ERROR:", "error   :", "fatal   :", "Error(s)"};
  for (const std::string_view label : kLabels) {
    const size_t at = line.find(label);
    if (at == kNone || (at != 0 && line[at - 1] != ' ' && line[at - 1] != ':') ||
        std::min({line.find("warning:"), line.find("note:"), line.find("//")}) < at)
      continue;
    return std::pair(line.substr(0, at), trimmed(line.substr(at + label.size())));
  }
  return std::nullopt;
}

// Reads `FILE:3:7`, `"FILE", line 3`, `(3:7)` or `FILE(3)`, and returns what follows it.
std::string_view take_location(std::string_view text, CompilerError& error) {
  if (const size_t at = text.find(", line "); at != kNone) {
    error.file = text.substr(0, at);
    std::erase(error.file, '"');
    text.remove_prefix(at + 7);
    error.line = take_number(text);
    return text;
  }
  for (size_t at = text.find_first_of(":("); at != kNone; at = text.find(':', at + 1)) {
    std::string_view rest = text.substr(at + 1);
    const uint64_t line = take_number(rest);
    if (line == 0 || !(rest.starts_with(':') || rest.starts_with(')'))) continue;
    rest.remove_prefix(1);
    error.file = text.substr(0, at);
    error.line = line;
    error.column = take_number(rest);
    return rest;
  }
  return text;
}

}  // namespace

std::optional<CompilerError> CompilerError::first_in(std::string_view log) {
  std::optional<CompilerError> first;
  std::vector<std::string_view> lines = split(log, "\n");
  for (std::string_view& line : lines) line = trimmed(line.substr(0, kLongestLine));
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const auto parts = split_at_label(*line);
    if (!parts) continue;
    CompilerError error;
    auto [before, message] = *parts;
    take_location(before, error);
    if (before.empty()) {
      // PoCL puts the location after the label, and after that the location of the macro, if any.
      message = take_location(message, error);
      if (message.starts_with(" <Spelling=")) message.remove_prefix(message.find('>') + 1);
      if (message.starts_with(':')) message = trimmed(message.substr(1));
    }
    error.message = message;
    if (message.ends_with(':') && line + 1 != lines.end())
      error.message += " " + std::string(*++line);
    if (!first) {
      first = std::move(error);
    } else if (error.line != 0) {
      ++first->others;
    }
  }
  return first;
}

}  // namespace gputrace::model
