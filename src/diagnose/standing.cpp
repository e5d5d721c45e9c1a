#include "diagnose/standing.h"

#include "diagnose/thresholds.h"

namespace gputrace::diagnose {
namespace {

// A missing file, or an error in a script, is not what a wrong result leads to.
bool may_follow_wrong_result(const Outcome& outcome) {
  if (!outcome.ending.is_bad() || !outcome.ending.is_own_doing() ||
      outcome.ties.words().are_about_a_file())
    return false;
  const std::optional<Exception>& exception = outcome.ties.exception();
  return !exception ||
         !contains_any(exception->type, {"NameError", "AttributeError", "TypeError", "ImportError",
                                         "ModuleNot", "SyntaxError", "KeyError", "Interrupt"});
}

}  // namespace

Standing standing_of(const Reason& reason, const Outcome& outcome, bool has_cause) {
  if (!may_follow_wrong_result(outcome))
    return outcome.ending.is_bad() && reason.if_ended_well == Standing::kLead && !reason.other
               ? Standing::kListed
               : reason.if_ended_well;
  if (has_cause && reason.if_ended_badly == Standing::kNote) return Standing::kNone;
  const bool needs_ending =
      reason.if_ended_well != Standing::kFinding && reason.if_ended_badly != Standing::kLead;
  return has_cause && needs_ending ? std::max(reason.if_ended_badly, Standing::kListed)
                                   : reason.if_ended_badly;
}

void mention(const Reason& reason, Standing standing, Diagnosis& diagnosis) {
  if (standing == Standing::kNone) return;
  std::string text = fmt::format("{}. {}{}.", reason.why,
                                 standing == Standing::kNote ? "" : "To be safe, ", reason.help);
  if (text.starts_with("kernel ") || text.starts_with("argument "))
    text.front() = static_cast<char>(std::toupper(text.front()));
  std::vector<std::string>& list = standing == Standing::kNote ? diagnosis.notes : diagnosis.leads;
  const bool is_listed = standing == Standing::kListed ||
                         (standing == Standing::kLead && list.size() >= kMostSuspicionsTold);
  (is_listed ? diagnosis.suspicions : list).push_back(std::move(text));
}

}  // namespace gputrace::diagnose
