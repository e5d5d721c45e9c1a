#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "format/words.h"
#include "text/wording.h"

// ASCII's classes, whatever the locale, and ways to step over them.
namespace gputrace::share {

constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return is_lower(c) || is_upper(c); }
constexpr bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
constexpr bool is_hex(char c) { return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'f'); }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_visible(char c) { return static_cast<unsigned char>(c) > ' '; }
// Part of an account's, a host's or a setting's name.
constexpr bool is_in_name(char c) { return is_alphanumeric(c) || c == '_' || c == '-' || c == '.'; }

// A zero for any place outside the text, including the one before its start.
constexpr char char_at(std::string_view text, size_t index) {
  return index < text.size() ? text[index] : '\0';
}

template <class Belongs>
size_t end_of_run(std::string_view text, size_t index, Belongs belongs) {
  while (index < text.size() && belongs(text[index])) ++index;
  return index;
}

template <class Belongs>
size_t start_of_run(std::string_view text, size_t index, Belongs belongs, size_t most = 256) {
  for (; index > 0 && most > 0 && belongs(text[index - 1]); --most) --index;
  return index;
}

// `words` are separated by spaces.
template <class Test>
bool any_word(std::string_view words, Test test) {
  return !format::first_word(words, test).empty();
}

}  // namespace gputrace::share
