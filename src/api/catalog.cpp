#include "api/catalog.h"

#include <algorithm>
#include <charconv>

#include "text/strings.h"

namespace gputrace::api {
namespace {

template <class Visit>
void for_each_line(const std::string& table, std::string_view text, Visit visit) {
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, '\n');

    const size_t start = line.find_first_not_of(' ');
    if (start == std::string_view::npos || line[start] == '#') continue;
    try {
      visit(line);
    } catch (const SyntaxError& error) {
      throw SyntaxError(table + ":" + std::to_string(number) + ": " + error.what());
    }
  }
}

int64_t parse_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  std::string_view digits = text.substr(negative ? 1 : 0);
  const bool hexadecimal = digits.starts_with("0x");
  if (hexadecimal) digits.remove_prefix(2);
  uint64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), magnitude, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != digits.end()) {
    throw SyntaxError("`" + std::string(text) + "` is not a number");
  }
  return static_cast<int64_t>(negative ? 0 - magnitude : magnitude);
}

Enumerator parse_enumerator(std::string_view line) {
  LineScanner scanner(line);
  Enumerator enumerator;
  enumerator.name = scanner.word();
  scanner.expect("=");
  enumerator.value = parse_number(scanner.word());
  if (scanner.accept("\"")) enumerator.meaning = scanner.until('"');
  if (scanner.accept("->")) {
    enumerator.answer_type = scanner.word();
    enumerator.answer_is_array = scanner.accept("[");
    if (enumerator.answer_is_array) scanner.until(']');
  }
  enumerator.annotations = parse_annotations(scanner);
  return enumerator;
}

Type::Kind kind_named(const std::string& word) {
  if (word == "handle") return Type::Kind::kHandle;
  if (word == "struct") return Type::Kind::kStruct;
  if (word == "enum") return Type::Kind::kEnum;
  if (word == "flags") return Type::Kind::kFlags;
  if (word == "status") return Type::Kind::kStatus;
  throw SyntaxError("`" + word + "` is not a kind of type");
}

Type parse_type(std::string_view line) {
  LineScanner scanner(line);
  Type type;
  type.kind = kind_named(scanner.word());
  type.name = scanner.word();
  if (type.kind == Type::Kind::kStruct) {
    type.fields = parse_parameters(scanner);
  } else if (scanner.accept(":")) {
    type.base = scanner.word();
  } else if (type.kind != Type::Kind::kHandle) {
    scanner.fail("`:`");
  }
  type.annotations = parse_annotations(scanner);
  return type;
}

}  // namespace

const Enumerator* Type::enumerator(int64_t value) const {
  const auto found = std::ranges::find(enumerators, value, &Enumerator::value);
  return found == enumerators.end() ? nullptr : &*found;
}

std::vector<const Parameter*> Type::recorded_fields() const {
  std::vector<const Parameter*> recorded;
  for (const Parameter& field : fields) {
    if (!field.name.starts_with('_')) recorded.push_back(&field);
  }
  return recorded;
}

const Library* Catalog::library(std::string_view name) const {
  const auto found = std::ranges::find(libraries_, name, &Library::name);
  return found == libraries_.end() ? nullptr : &*found;
}

void Catalog::add_library(std::string_view name, std::string_view api_text,
                          std::string_view types_text) {
  Library& library = libraries_.emplace_back();
  library.name = name;
  for_each_line(library.name + ".api", api_text, [&](std::string_view line) {
    if (LineScanner scanner(line); scanner.accept("release ")) {
      const int number = parse_release(scanner.word());
      library.releases.push_back({number, scanner.word()});
    } else if (scanner.accept("library \"")) {
      library.title = scanner.until('"');
      library.annotations = parse_annotations(scanner);
    } else {
      library.function_lines.push_back(line);
      lines_by_symbol_.emplace(line.substr(0, line.find('(')), line);
    }
  });

  Type* open = nullptr;
  for_each_line(library.name + ".types", types_text, [&](std::string_view line) {
    if (!line.starts_with(' ')) {
      const Type type = parse_type(line);
      open = &types_.emplace(type.name, type)->second;
    } else if (open != nullptr && !open->base.empty()) {
      open->enumerators.push_back(parse_enumerator(line));
      if (open->kind == Type::Kind::kStatus)
        library.statuses.push_back(open->enumerators.back().name);
    } else {
      throw SyntaxError("a value stands outside any enum");
    }
  });
}

const Type* Catalog::type(std::string_view name, int release) const {
  const Type* newest = nullptr;
  for (auto [entry, end] = types_.equal_range(name); entry != end; ++entry) {
    const Annotations& annotations = entry->second.annotations;
    if (annotations.has("same")) return type(annotations.argument("same"), release);
    const ReleaseRange range = annotations.releases();
    if (release != kAnyRelease && range.contains(release)) return &entry->second;
    if (newest == nullptr || range.last > newest->annotations.releases().last) {
      newest = &entry->second;
    }
  }
  return newest;
}

std::vector<const Type*> Catalog::types_of_kind(Type::Kind kind) const {
  std::vector<const Type*> found;
  for (const auto& [name, type] : types_) {
    if (type.kind == kind) found.push_back(&type);
  }
  return found;
}

std::vector<std::string_view> Catalog::lines_for(std::string_view symbol) const {
  std::vector<std::string_view> lines;
  for (auto [entry, end] = lines_by_symbol_.equal_range(symbol); entry != end; ++entry) {
    lines.push_back(entry->second);
  }
  return lines;
}

}  // namespace gputrace::api
