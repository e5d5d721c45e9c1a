#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>
#include <vector>

#include "format/words.h"

// What C++20's strings lack.
namespace gputrace {

inline bool contains(std::string_view text, const auto& part) {
  return text.find(part) != std::string_view::npos;
}

inline bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return contains(text, part); });
}

inline bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// `words` are separated by spaces.
inline bool is_one_of(std::string_view word, std::string_view words) {
  return !format::first_word(words, [&](std::string_view each) { return each == word; }).empty();
}

// The parts between any of these characters, without the empty ones.
template <class Part = std::string_view>
std::vector<Part> split(std::string_view text, std::string_view separators = " \t\r\n") {
  std::vector<Part> parts;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos;
       at += parts.back().size())
    parts.emplace_back(text.substr(at, text.find_first_of(separators, at) - at));
  return parts;
}

// Takes the separator too, and returns what was before it.
inline std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}
inline std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank(" \t\r\n\0", 5);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlank)));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

}  // namespace gputrace
