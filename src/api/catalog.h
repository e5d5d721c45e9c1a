#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/declaration.h"

namespace gputrace::api {

struct Enumerator {
  std::string name;
  int64_t value = 0;
  std::string meaning;      // For a status.
  std::string answer_type;  // For a query.
  bool answer_is_array = false;
  Annotations annotations;
};

struct Type {
  enum class Kind { kHandle, kStruct, kEnum, kFlags, kStatus };

  Kind kind = Kind::kHandle;
  std::string name;
  std::string base;  // The built-in type that carries it; empty for a pointer or a struct.
  std::vector<Parameter> fields;
  std::vector<Enumerator> enumerators;
  Annotations annotations;

  [[nodiscard]] const Enumerator* enumerator(int64_t value) const;
  [[nodiscard]] std::vector<const Parameter*> recorded_fields() const;
};

struct Release {
  int number = 0;
  std::string soname;
};

struct Library {
  std::string name;
  std::string title;
  Annotations annotations;
  std::vector<Release> releases;
  std::vector<std::string> statuses;
  // Unparsed, since a viewer needs only the few that a trace uses.
  std::vector<std::string_view> function_lines;
};

// Every table, indexed. The tables' text must outlive it.
class Catalog {
 public:
  static constexpr int kAnyRelease = 0;

  // Throws SyntaxError, naming the table and line.
  void add_library(std::string_view name, std::string_view api_text, std::string_view types_text);

  [[nodiscard]] const std::vector<Library>& libraries() const { return libraries_; }
  [[nodiscard]] const Library* library(std::string_view name) const;
  // Null for a built-in or unknown type. Of several declarations, kAnyRelease picks the newest.
  // A type that is the `same` as another gives that one.
  [[nodiscard]] const Type* type(std::string_view name, int release = kAnyRelease) const;
  [[nodiscard]] std::vector<const Type*> types_of_kind(Type::Kind kind) const;
  [[nodiscard]] std::vector<std::string_view> lines_for(std::string_view symbol) const;

 private:
  std::vector<Library> libraries_;
  std::multimap<std::string, Type, std::less<>> types_;
  std::multimap<std::string_view, std::string_view> lines_by_symbol_;
};

// The tables that this program was built with.
const Catalog& built_in_catalog();

}  // namespace gputrace::api
