#include "diagnose/rule.h"

#include <fmt/format.h>

#include <algorithm>

#include "symbols/names.h"

namespace gputrace::diagnose {
namespace {

struct Registry {
  std::vector<Rule> rules;
  std::vector<std::pair<Priority, std::string_view>>
      order;  // Of each rule: its set's priority and first id.
};

Registry& registry() {
  static Registry instance;
  return instance;
}

template <class Check, class Subject>
std::optional<Explained> first_answer(Check Rule::* check, const Subject& subject) {
  for (const Rule& rule : all_rules()) {
    if (rule.*check == nullptr) continue;
    if (Verdict reason = (rule.*check)(subject))
      return Explained{std::string(rule.id), std::move(*reason)};
  }
  return std::nullopt;
}

}  // namespace

RuleSet::RuleSet(Priority priority, std::initializer_list<Rule> rules) {
  // Ordered by name within a priority, so that the order of linking never changes a diagnosis.
  Registry& all = registry();
  const std::pair key(priority, rules.begin()->id);
  const auto place = std::ranges::upper_bound(all.order, key);
  all.rules.insert(all.rules.begin() + (place - all.order.begin()), rules);
  all.order.insert(place, rules.size(), key);
}

std::span<const Rule> all_rules() { return registry().rules; }

bool Case::is_any(std::initializer_list<std::string_view> functions) const {
  return std::ranges::count(functions, call.name()) != 0;
}

bool Case::status_is(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, call.status_name()) != 0;
}

std::string Case::kernel() const {
  const std::string_view symbol = model.kernel_symbol(call);
  return symbol.empty()
             ? "the kernel"
             : "kernel " + model::quoted(symbols::without_signature(symbols::demangle(symbol)));
}

std::string Case::describe(const read::Call& other) const {
  const std::string place = symbols.place(other);
  return place.empty() ? other.name() : other.name() + " at " + place;
}

std::string status_text(const read::Call& call) {
  if (call.signature->status_type == nullptr && call.status_name() == "NULL") return "NULL";
  return call.status_name().empty() ? fmt::format("status {}", call.status)
                                    : fmt::format("{} ({})", call.status_name(), call.status);
}

std::string status_text(std::string_view status_type, int64_t code) {
  const api::Enumerator* known = api::built_in_catalog().type(status_type)->enumerator(code);
  return fmt::format("{} ({})", known == nullptr ? "status" : known->name, code);
}

std::string status_rule_id(std::string_view status_name) {
  std::string id = "status-";
  char previous = '_';
  for (const char c : status_name.empty() ? "unknown" : status_name) {
    if (std::isupper(c) != 0 && std::islower(previous) != 0) id += '-';
    id += c == '_' ? '-' : static_cast<char>(std::tolower(c));
    previous = c;
  }
  return id;
}

Explained explain_failure(const Case& failure) {
  if (auto explained = first_answer(&Rule::failed, failure)) return std::move(*explained);
  const std::string_view meaning = failure.call.signature->status_meaning(failure.call.status);
  std::vector<std::string> arguments;
  for (const model::Decoded& argument : failure.model.in_context(failure.call).arguments()) {
    arguments.push_back(argument.name + " = " + model::to_text(argument));
  }
  return {
      status_rule_id(failure.call.status_name()),
      {.why = fmt::format("{}. The trace does not show more{}{}",
                          meaning.empty() ? "gputrace does not know what this status means"
                                          : fmt::format("this status means that {}", meaning),
                          arguments.empty() ? "" : "; the call had ", model::listed(arguments, 12)),
       .help = fmt::format("compare the arguments with the manual's list of errors for {}",
                           failure.call.name())}};
}

std::optional<Explained> explain_unreturned(const Case& unreturned) {
  std::optional<Explained> explained = first_answer(&Rule::never_returned, unreturned);
  if (!explained || explained->rule != "died-inside-call" ||
      !unreturned.call.signature->is_opencl())
    return explained;
  // An argument that one OpenCL driver refuses crashes another.
  const std::optional<Explained> refusal = first_answer(&Rule::failed, unreturned);
  return refusal && refusal->reason.confidence == Confidence::kConfirmed ? refusal : explained;
}

std::optional<Explained> explain_outcome(const Outcome& outcome) {
  return first_answer(&Rule::ended, outcome);
}

}  // namespace gputrace::diagnose
