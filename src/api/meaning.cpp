#include "api/meaning.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "text/strings.h"

namespace gputrace::api {
namespace {

std::optional<uint64_t> number_in(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// A trace may come from a later gputrace, whose tables have more words.
std::optional<Word> word_named(std::string_view name) {
  const auto* found = std::ranges::find(kWords, name);
  return found == kWords.end() ? std::nullopt
                               : std::optional(static_cast<Word>(found - kWords.begin()));
}

// `scope` is "p." for the annotations of a struct that is passed as `p`.
Operand product_in(const Declaration& declaration, int release, const std::string& scope,
                   const std::string& text) {
  Operand product{text, {}, nullptr};
  for (std::string_view rest = text; !rest.empty();) {
    const std::string part(take_until(rest, '*'));
    const std::optional<uint64_t> constant = number_in(part);
    const Operand factor = constant ? Operand{{}, {{-1, {}, *constant}}, nullptr}
                                    : resolve(declaration, release, scope + part);
    if (!factor) return {text, {}, nullptr};
    if (!product) product.type = factor.type;
    product.factors.push_back(factor.factors.front());
  }
  return product;
}

// A parameter that holds a type of element, or the name of one.
Operand element_in(Operand operand) {
  const Type* types = operand ? nullptr : built_in_catalog().type("cudaDataType");
  if (types == nullptr) return operand;
  const auto named = std::ranges::find(types->enumerators, operand.text, &Enumerator::name);
  if (named != types->enumerators.end())
    operand.factors = {{-1, {}, static_cast<uint64_t>(named->value)}};
  return operand;
}

}  // namespace

Operand resolve(const Declaration& declaration, int release, std::string_view path) {
  Operand operand{std::string(path), {{declaration.index_of(take_until(path, '.')), {}, 0}}};
  if (operand.position() < 0) return {};
  operand.type = built_in_catalog().type(declaration.type_at(operand.position()), release);
  while (!path.empty()) {
    const std::string_view step = take_until(path, '.');
    std::optional<size_t> index = number_in(step);
    if (!index && operand.type != nullptr) {
      const std::vector<const Parameter*> fields = operand.type->recorded_fields();
      const auto field = std::ranges::find(fields, step, &Parameter::name);
      if (field == fields.end()) return {};
      index = field - fields.begin();
      operand.type = built_in_catalog().type((*field)->type, release);
    }
    if (!index) return {};
    operand.factors.front().path.push_back(*index);
  }
  return operand;
}

Meaning::Meaning(const Declaration& declaration, int release) {
  const auto add = [&](const Annotations& annotations, const std::string& scope) {
    for (const Annotation& annotation : annotations.all) {
      const std::optional<Word> word = word_named(annotation.name);
      if (!word) continue;
      if (!has(*word)) first_[static_cast<size_t>(*word)] = static_cast<uint32_t>(clauses_.size());
      Clause& clause = clauses_.emplace_back(Clause{*word, {}, {}});
      for (const std::string& text : annotation.arguments)
        clause.arguments.push_back(product_in(declaration, release, scope, text));
      for (const auto& [name, text] : annotation.keyed) {
        const std::optional<Word> key = word_named(name);
        if (!key) continue;
        const Operand operand = product_in(declaration, release, scope, text);
        clause.keyed.emplace_back(*key, *key == Word::kElement ? element_in(operand) : operand);
      }
      if (const std::string& type = clause[Word::kType].text;
          !type.empty() && !clause.arguments.empty())
        clause.arguments.front().type = built_in_catalog().type(type, release);
    }
  };
  const auto offer_queue = [&](const std::string& path) {
    Operand operand = resolve(declaration, release, path);
    if (!queue_ && is(operand.type, Word::kQueue)) queue_ = std::move(operand);
  };
  add(declaration.annotations, "");
  for (const Parameter& parameter : declaration.parameters) {
    const Type* type = built_in_catalog().type(parameter.type, release);
    if (type == nullptr || parameter.direction == Direction::kOut) continue;
    offer_queue(parameter.name + (parameter.is_array ? ".0" : ""));
    for (const Parameter& field : type->fields) offer_queue(parameter.name + "." + field.name);
    if (type->kind == Type::Kind::kStruct && (has(Word::kCopies) || has(Word::kLaunches)))
      add(type->annotations, parameter.name + ".");
  }
}

}  // namespace gputrace::api
