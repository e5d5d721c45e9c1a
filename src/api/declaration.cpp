#include "api/declaration.h"

#include <algorithm>
#include <charconv>

namespace gputrace::api {
namespace {

int parse_release_part(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0 || number > 99) {
    throw SyntaxError("`" + std::string(text) + "` is not part of a release number");
  }
  return number;
}

Direction direction_named(std::string_view word) {
  if (word == "in") return Direction::kIn;
  if (word == "out") return Direction::kOut;
  return word == "inout" ? Direction::kInOut : Direction::kValue;
}

Parameter parse_parameter(LineScanner& scanner) {
  Parameter parameter;
  parameter.name = scanner.word();
  scanner.expect(":");
  parameter.type = scanner.word();
  parameter.direction = direction_named(parameter.type);
  if (parameter.direction != Direction::kValue) parameter.type = scanner.word();
  if (scanner.accept("[")) {
    parameter.is_array = true;
    if (parameter.direction == Direction::kValue) parameter.direction = Direction::kIn;
    do {
      parameter.bounds.push_back(scanner.word());
    } while (scanner.accept(","));
    scanner.expect("]");
  }
  return parameter;
}

Annotation parse_annotation(LineScanner& scanner) {
  Annotation annotation;
  annotation.name = scanner.word();
  if (!scanner.accept("(")) return annotation;
  do {
    std::string word = scanner.word();
    if (scanner.accept("=")) {
      annotation.keyed.emplace_back(std::move(word), scanner.word());
    } else {
      annotation.arguments.push_back(std::move(word));
    }
  } while (scanner.accept(","));
  scanner.expect(")");
  return annotation;
}

}  // namespace

int parse_release(std::string_view text) {
  const size_t dot = text.find('.');
  const int minor = dot == std::string_view::npos ? 0 : parse_release_part(text.substr(dot + 1));
  return 100 * parse_release_part(text.substr(0, dot)) + minor;
}

const Annotation* Annotations::find(std::string_view name) const {
  const auto found = std::ranges::find(all, name, &Annotation::name);
  return found == all.end() ? nullptr : &*found;
}

std::string_view Annotations::argument(std::string_view name) const {
  const Annotation* annotation = find(name);
  if (annotation == nullptr || annotation->arguments.empty()) return {};
  return annotation->arguments.front();
}

ReleaseRange Annotations::releases() const {
  const std::string_view text = argument("in");
  ReleaseRange range;
  if (text.empty()) return range;
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return {parse_release(text), parse_release(text)};
  if (dots > 0) range.first = parse_release(text.substr(0, dots));
  if (dots + 2 < text.size()) range.last = parse_release(text.substr(dots + 2));
  return range;
}

int Declaration::index_of(std::string_view name) const {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == parameters.end() && name != "result") return -1;
  return static_cast<int>(found - parameters.begin());
}

std::vector<Parameter> parse_parameters(LineScanner& scanner) {
  std::vector<Parameter> parameters;
  scanner.expect("(");
  if (scanner.accept(")")) return parameters;
  do {
    parameters.push_back(parse_parameter(scanner));
  } while (scanner.accept(","));
  scanner.expect(")");
  return parameters;
}

Annotations parse_annotations(LineScanner& scanner) {
  Annotations annotations;
  while (!scanner.at_end()) annotations.all.push_back(parse_annotation(scanner));
  return annotations;
}

Declaration parse_declaration(std::string_view line) {
  LineScanner scanner(line);
  Declaration declaration;
  declaration.symbol = scanner.word();
  declaration.parameters = parse_parameters(scanner);
  scanner.expect("->");
  declaration.result = scanner.word();
  declaration.annotations = parse_annotations(scanner);
  return declaration;
}

}  // namespace gputrace::api
