#pragma once

#include <cctype>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gputrace::api {

class SyntaxError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Splits one line of an API table into words and punctuation.
class LineScanner {
 public:
  explicit LineScanner(std::string_view line) : rest_(line) {}

  bool at_end() {
    skip_spaces();
    return rest_.empty();
  }

  bool accept(std::string_view punctuation) {
    skip_spaces();
    if (!rest_.starts_with(punctuation)) return false;
    rest_.remove_prefix(punctuation.size());
    return true;
  }

  void expect(std::string_view punctuation) {
    if (!accept(punctuation)) fail("`" + std::string(punctuation) + "`");
  }

  // A name, a number, a path, a product or a range of releases.
  std::string word() {
    skip_spaces();
    size_t length = rest_.starts_with('-') ? 1 : 0;
    while (length < rest_.size() && is_word_character(rest_[length])) ++length;
    if (length == 0) fail("a word");
    return take(length);
  }

  std::string until(char closer) {
    const size_t length = rest_.find(closer);
    if (length == std::string_view::npos) fail(std::string("a closing ") + closer);
    std::string text = take(length);
    rest_.remove_prefix(1);
    return text;
  }

  [[noreturn]] void fail(const std::string& wanted) const {
    throw SyntaxError("expected " + wanted + " before `" + std::string(rest_.substr(0, 30)) + "`");
  }

 private:
  static bool is_word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '*';
  }

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  std::string take(size_t length) {
    std::string text(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return text;
  }

  std::string_view rest_;
};

}  // namespace gputrace::api
