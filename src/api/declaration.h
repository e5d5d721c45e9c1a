#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/line_scanner.h"

// One function's line, parsed. docs/api-tables.md defines the language.
namespace gputrace::api {

// Releases are numbered 100 * major + minor.
int parse_release(std::string_view text);

struct ReleaseRange {
  static constexpr int kNoEnd = 0xffff;
  int first = 0;
  int last = kNoEnd;

  [[nodiscard]] bool contains(int release) const { return first <= release && release <= last; }
};

enum class Direction { kValue, kIn, kOut, kInOut };

struct Parameter {
  std::string name;
  std::string type;
  Direction direction = Direction::kValue;
  bool is_array = false;
  std::vector<std::string> bounds;  // The words between the brackets.
};

struct Annotation {
  std::string name;
  std::vector<std::string> arguments;
  std::vector<std::pair<std::string, std::string>> keyed;
};

struct Annotations {
  std::vector<Annotation> all;

  [[nodiscard]] const Annotation* find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
  // Empty when the annotation is absent.
  [[nodiscard]] std::string_view argument(std::string_view name) const;
  [[nodiscard]] ReleaseRange releases() const;
};

struct Declaration {
  std::string symbol;
  std::vector<Parameter> parameters;
  std::string result;
  Annotations annotations;

  // A parameter's position; `result` comes after the last one, and -1 means there is none.
  [[nodiscard]] int index_of(std::string_view name) const;
  [[nodiscard]] const std::string& type_at(size_t position) const {
    return position < parameters.size() ? parameters[position].type : result;
  }
  // As programmers write it, where a macro hides the symbol.
  [[nodiscard]] std::string_view name() const {
    return annotations.has("as") ? annotations.argument("as") : symbol;
  }
};

// These throw SyntaxError.
Declaration parse_declaration(std::string_view line);
std::vector<Parameter> parse_parameters(LineScanner& scanner);
Annotations parse_annotations(LineScanner& scanner);

}  // namespace gputrace::api
