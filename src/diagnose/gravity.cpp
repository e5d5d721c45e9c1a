#include "diagnose/gravity.h"

#include "diagnose/failure_kinds.h"

namespace gputrace::diagnose {
namespace {

using model::Effect;
using model::Operation;
using model::Role;
using read::Ending;

bool is_a_mistake(const Incident& incident) {
  return incident.explained.reason.is_a_mistake ||
         (incident.explained.priority == Priority::kHandles && !is_probe(incident.latest()));
}

// A program may take a routine answer, such as "already done", for an error and end.
bool may_be_fatal(const Incident& incident) {
  return incident.routine.empty() ||
         (incident.explained.reason.is_a_mistake &&
          incident.latest().status_has({Word::kPending, Word::kAlreadyDone}));
}

}  // namespace

bool Gravity::is_fault(const Incident& incident) const {
  const Operation& call = incident.latest();
  const bool has_cause = incident.link.cause != nullptr;
  if (!incident.is_open() || incident.is_pools_attempt) return false;
  if (call.fault != nullptr || (!has_cause && incident.explained.reason.is_always_a_fault))
    return true;
  if (!loses_work(call) || (!has_cause && call.has(Word::kOptional))) return false;
  // A tuner tries many variants from one call site, and its last may well fail.
  const Incident& root = incident.root();
  const Role role = root.latest().role();
  const bool is_sweep = (role == Role::kLaunches || role == Role::kBuilds) &&
                        (root.is_a_trial || (root.retry && incident.retry));
  return !is_sweep || ties_.has_trouble();
}

bool Gravity::was_handled(const Incident& incident) const {
  if (ending_.kind == Ending::Kind::kRunning || ties_.of(incident.latest()) >= Tie::kNamesSubject)
    return false;
  const symbols::Frames frames = symbols_.frames(incident.latest());
  const bool passed = ending_.kind == Ending::Kind::kExit && !ending_.is_bad();
  if (passed && is_in_test(frames)) return true;
  if (incident.latest().fault != nullptr) return false;
  // A pool always throws.
  if (!was_raised(frames) && !incident.latest().has(Word::kInPool))
    return ties_.exception() && ties_.words().are_about_a_file();
  const std::optional<Exception>& later = ties_.exception();
  // These are what a missing object, or a wrong result, leads to.
  return later ? later->type != "AssertionError" && later->type != "NameError" &&
                     later->type != "UnboundLocalError" && !contains(later->text, "NoneType")
               : passed;
}

Gravity::Weight Gravity::weight_of(const Incident& incident) const {
  using enum Weight;
  const Tie tie = ties_.of(incident.latest());
  const Operation& call = incident.latest();
  const ThreadHistory& thread = replay_.threads.at(call.thread);
  if (tie >= Tie::kNamesCall) return tie == Tie::kRaisedThere ? kRaisedThere : kNamesCall;
  // Programs often make several objects and then check them all, so the next one looks like a
  // retry.
  if (incident.recovery == Recovery::kLikely) {
    const bool backed_off =
        incident.retry->number_of(incident.retry->clause(Word::kCreates)[Word::kBytes]) <
        call.size_bytes;
    const bool gave_up =
        ending_.gave_up() && (tie != Tie::kNone || (!ties_.exception() && !backed_off));
    return gave_up && loses_work(call) && thread.work_ns < call.start_ns &&
                   call.thread == ending_.thread
               ? kDoubtfulRetry
               : kNone;
  }
  if (thread.progress_ns > call.start_ns ||
      (ending_.thread != 0 && call.thread != ending_.thread && tie == Tie::kNone))
    return kNone;
  if (call.fault != nullptr || loses_work(call) ||
      (&incident.root() != &incident && loses_work(incident.root().latest())))
    return was_handled(incident) || (ties_.exception() && tie == Tie::kNone) ? kNone : kLostWork;
  // A walk through the platforms has what it was looking for.
  if ((!incident.root().routine.empty() && (tie == Tie::kNone || !may_be_fatal(incident.root()))) ||
      (incident.site_had_succeeded && call.status_has({Word::kNotFound})))
    return kNone;
  const bool is_clean_up = call.effect() == Effect::kReleases;
  if (tie != Tie::kNone)
    return is_clean_up ? kLastFailure : tie == Tie::kNamesSubject ? kNamesSubject : kSameFunction;
  const bool is_suspect = is_a_mistake(incident) || (!is_probe(call) && !is_clean_up);
  return is_suspect && ending_.gave_up() && !ties_.exception() && !ties_.words().are_about_a_file()
             ? kLastFailure
             : kNone;
}

std::optional<Gravity::Fatal> Gravity::fatal_failure() const {
  if (!ties_.has_trouble()) return std::nullopt;
  using enum Weight;
  const Incident* fatal = nullptr;
  std::pair best{kNone, UINT64_MAX};
  for (const Incident& incident : replay_.incidents) {
    if (!may_be_fatal(incident) || incident.recovery == Recovery::kProved) continue;
    const Weight weight = weight_of(incident);
    // Of lost work, the first is the cause and the rest are clean-up. Of the others, the last had
    // the last word.
    const uint64_t start_ns = incident.latest().start_ns;
    if (const std::pair rank(
            weight, weight == kLostWork || weight == kDoubtfulRetry ? ~start_ns : start_ns);
        rank > best) {
      best = rank;
      fatal = &incident;
    }
  }
  if (fatal == nullptr) return std::nullopt;
  const bool is_tied = best.first != kDoubtfulRetry && ties_.of(fatal->latest()) != Tie::kNone;
  const bool is_sure = best.first >= kLostWork || is_a_mistake(fatal->root()) ||
                       (is_tied && !is_probe(fatal->root().latest()));
  return Fatal{fatal, is_sure, best.first > kLostWork};
}

std::string Gravity::why_harmless(const Incident& incident) const {
  const Operation& call = incident.latest();
  if (!incident.routine.empty()) return std::string(incident.routine);
  if (incident.recovery == Recovery::kProved)
    return "the program tried again or another way, and succeeded";
  if (incident.recovery == Recovery::kLikely)
    return "the program seems to have tried another way, which succeeded";
  if (is_fault(incident)) return "the program caught the error and went on";
  if (incident.is_pools_attempt) return "the pool raised an error, which the program caught";
  if (call.has(Word::kOptional)) return "the program can do without it, and went on";
  if (loses_work(call)) return "one of many configurations tried, of which others worked";
  return is_probe(call) ? "only a probe, and nothing ties it to the ending"
                        : "the program went on, and no work was lost";
}

}  // namespace gputrace::diagnose
