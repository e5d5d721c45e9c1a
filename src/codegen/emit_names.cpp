#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "api/name_hash.h"
#include "codegen/emit.h"

namespace gputrace::codegen {
namespace {

std::string enum_of(std::string_view type, std::string_view array, const auto& names) {
  std::string enumerators;
  for (const std::string& name : names) enumerators += constant_name(name) + ", ";
  return fmt::format(
      "enum class {} : uint8_t {{ {}}};\n"
      "inline constexpr std::array<std::string_view, {}> {} = {{\"{}\"}};\n",
      type, enumerators, names.size(), array, fmt::join(names, "\", \""));
}

std::string hashes(std::string_view array, const std::set<uint32_t>& values) {
  return fmt::format("inline constexpr std::array<uint32_t, {}> {} = {{{:#x}}};\n", values.size(),
                     array, fmt::join(values, ", "));
}

}  // namespace

std::string constant_name(std::string_view snake_case) {
  std::string name = "k";
  bool word_starts = true;
  for (const char c : snake_case) {
    if (c != '_') name += word_starts ? static_cast<char>(std::toupper(c)) : c;
    word_starts = c == '_';
  }
  return name;
}

std::string emit_vocabulary(const api::Catalog& catalog, const Plan& plan,
                            const std::string& vocabulary) {
  std::set<std::string> words;
  std::istringstream lines(vocabulary);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    api::LineScanner scanner(line);
    scanner.word();
    const api::Annotation annotation = api::parse_annotations(scanner).all.at(0);
    words.insert(annotation.name);
    for (const auto& [key, kind] : annotation.keyed) words.insert(key);
  }
  std::vector<std::string> families = {"none"};
  for (const api::Library& library : catalog.libraries()) {
    const std::string_view family = library.annotations.argument("family");
    if (std::ranges::count(families, family) == 0) families.emplace_back(family);
  }
  std::set<uint32_t> parameters = {api::hash_of("result")};
  std::set<uint32_t> functions;
  for (const Function& function : plan.functions) {
    functions.insert(api::hash_of(function.declaration.name()));
    for (const api::Parameter& parameter : function.declaration.parameters)
      parameters.insert(api::hash_of(parameter.name));
  }
  std::set<uint32_t> statuses = {api::hash_of("NULL")};
  for (const api::Type* type : catalog.types_of_kind(api::Type::Kind::kStatus)) {
    for (const api::Enumerator& status : type->enumerators)
      statuses.insert(api::hash_of(status.name));
  }
  return "#pragma once\n#include <array>\n#include <cstdint>\n#include <string_view>\n"
         "namespace gputrace::api {\n" +
         enum_of("Word", "kWords", words) + enum_of("Family", "kFamilies", families) +
         hashes("kParameterHashes", parameters) + hashes("kFunctionHashes", functions) +
         hashes("kStatusHashes", statuses) + "}\n";
}

std::string emit_constants(const api::Catalog& catalog) {
  std::map<std::string_view, uint64_t> constants;
  for (const auto kind : {api::Type::Kind::kEnum, api::Type::Kind::kFlags}) {
    for (const api::Type* type : catalog.types_of_kind(kind)) {
      for (const api::Enumerator& constant : catalog.type(type->name)->enumerators)
        constants.emplace(constant.name, constant.value);
    }
  }
  std::string text = "#pragma once\n#include <cstdint>\nnamespace gputrace::vendor {\n";
  for (const auto& [name, value] : constants)
    text += fmt::format("inline constexpr uint64_t {} = {:#x};\n", name, value);
  return text + "}\n";
}

}  // namespace gputrace::codegen
