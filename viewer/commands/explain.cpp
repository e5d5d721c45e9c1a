#include <fmt/format.h>

#include "diagnose/rule.h"
#include "read/input_error.h"
#include "report/terminal.h"
#include "viewer/command.h"

namespace gputrace::viewer {
namespace {

using report::Style;

std::string release_name(int release) { return fmt::format("{}.{}", release / 100, release % 100); }

std::string releases_of(const api::Type& type) {
  const api::ReleaseRange range = type.annotations.releases();
  if (range.last != api::ReleaseRange::kNoEnd) return " up to " + release_name(range.last);
  return range.first == 0 ? "" : " from " + release_name(range.first);
}

// A number means something else in each library, and even in each of its releases, so all are
// given.
bool explain_status(const std::string& wanted, report::Terminal& out) {
  bool found = false;
  for (const api::Type* type : api::built_in_catalog().types_of_kind(api::Type::Kind::kStatus)) {
    for (const api::Enumerator& status : type->enumerators) {
      if (lower_case(wanted) != lower_case(status.name) && wanted != std::to_string(status.value) &&
          wanted != diagnose::status_rule_id(status.name))
        continue;
      out.paragraph(
          fmt::format("{} ({})", status.name, status.value), Style::kBold,
          fmt::format("in {}{} means that {}.", type->name, releases_of(*type), status.meaning));
      found = true;
    }
  }
  return found;
}

int explain(const std::string& wanted) {
  report::Terminal out(stdout);
  bool found = false;
  for (const diagnose::Rule& rule : diagnose::all_rules()) {
    if (!wanted.empty() && lower_case(wanted) != rule.id) continue;
    out.paragraph(std::string(rule.id) + ":", Style::kBold, rule.explanation);
    found = true;
  }
  if (wanted == diagnose::status_rule_id("")) {
    out.paragraph(wanted + ":", Style::kBold,
                  "The library returned a status that this gputrace has no name for. Look it up in "
                  "that library's header.");
  } else if (!found && !explain_status(wanted, out)) {
    throw read::InputError(fmt::format(
        "{} is neither a rule nor a status. gputrace explain, by itself, lists the rules.",
        wanted));
  }
  return 0;
}

void declare(Options& options, std::string& wanted) {
  options.text("RULE_OR_STATUS", wanted,
               "A rule's id, or a status's name or number (default: every rule)");
}

const Command kCommand(80, "explain", "Say what a rule or a status means", "gputrace explain -54",
                       declare, explain);

}  // namespace
}  // namespace gputrace::viewer
