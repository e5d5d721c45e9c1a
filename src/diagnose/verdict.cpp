#include "diagnose/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "diagnose/causes.h"
#include "diagnose/failure_kinds.h"
#include "diagnose/leads.h"
#include "diagnose/limits.h"
#include "diagnose/standing.h"
#include "diagnose/thresholds.h"
#include "model/hazards/hazards.h"

namespace gputrace::diagnose {
namespace {

using model::Effect;
using model::Operation;
using model::Role;
using read::Call;
using read::Ending;

// The argument that a rule found fault with, or else its whole reason.
std::string mistake_in(const Incident& incident) {
  const Reason& reason = incident.explained.reason;
  return reason.marked.empty() ? reason.why : model::name_in(incident.first.call, reason.marked);
}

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

bool have_one_cause(const Incident& one, const Incident& other) {
  if (one.explained.rule != other.explained.rule) return false;
  // What is wrong with the machine is wrong for every call.
  if (one.explained.priority == Priority::kInstallation ||
      one.latest().status_has({Word::kNoMemory}))
    return true;
  const bool is_same_call =
      one.latest().name() == other.latest().name() && one.latest().status == other.latest().status;
  return one.explained.reason.why == other.explained.reason.why
             ? is_same_call || !one.explained.is_only_the_status
             : is_same_call && (one.latest().stack_id == other.latest().stack_id ||
                                mistake_in(one) == mistake_in(other));
}

// Why a failure may be the one that the program died of, from the weakest reason up.
enum class Weight {
  kNone,
  kDoubtfulRetry,  // It gave up before doing any work, so what looked like a retry may be none.
  kLastFailure,
  kSameFunction,
  kNamesSubject,
  kLostWork,
  kNamesCall,
  kRaisedThere,
};

class Judge {
 public:
  Judge(const read::Process& process, const Ending& ending, std::string_view last_line,
        symbols::Symbolizer& symbols, Races races)
      : replay_(process, ending, symbols, races),
        ending_(ending),
        symbols_(symbols),
        ties_(ending, last_line, symbols) {}

  void decide(Diagnosis& diagnosis) {
    uint64_t progress_ns = 0;
    for (const auto& [number, thread] : replay_.threads) {
      if (ending_.thread == 0 || number == ending_.thread)
        progress_ns = std::max(progress_ns, thread.progress_ns);
    }
    const Outcome outcome{replay_.model,
                          ending_,
                          symbols_,
                          ties_,
                          replay_.last_call ? &*replay_.last_call : nullptr,
                          progress_ns,
                          replay_.searches,
                          replay_.did_work,
                          replay_.hazards.get()};
    if (const std::optional<Explained> harm = explain_own_harm(outcome)) {
      add_finding(*harm, std::nullopt).led_to_ending = true;
    } else {
      for (const Unreturned& stuck : replay_.unreturned) blame_unreturned(stuck, diagnosis);
    }
    if (!ending_is_explained()) blame_fatal_failure();
    if (!ending_is_explained()) blame_outcome(outcome);
    std::vector<Explained> silent = explain_silent_faults(outcome);
    for (const Explained& explained : silent) {
      if (!explained.reason.hazard) blame_silent_fault(explained);
    }

    for (const Incident& incident : replay_.incidents) {
      if (is_fault(incident) && !was_handled(incident)) finding_for(incident);
    }
    blame_hazards(std::move(silent), outcome, diagnosis);
    const std::vector<Explained> unused =
        replay_.did_gpu_work ? std::vector<Explained>() : explain_unused(outcome);
    if (!replay_.did_gpu_work) blame_denial(unused);
    for (const Incident& incident : replay_.incidents) account_for(incident, diagnosis);
    diagnosis.nested_failures += replay_.nested_failures;
    diagnosis.did_work = diagnosis.did_work || replay_.did_work;
    if (replay_.did_gpu_work) diagnosis.hosts_with_gpu_work.insert(replay_.model.process().host());
    if (findings_.empty()) add_leads(replay_, outcome, unused, diagnosis);
    const bool is_unsure = std::ranges::any_of(findings_, [](const Finding& finding) {
      return finding.reason.confidence == Confidence::kLikely ||
             finding.rule.starts_with("status-");
    });
    std::ranges::move(viewers_limits(replay_, is_unsure), std::back_inserter(diagnosis.not_seen));
    hand_over(diagnosis);
  }

 private:
  [[nodiscard]] bool ending_is_explained() const {
    return std::ranges::any_of(findings_, &Finding::led_to_ending);
  }

  // A notebook outlives one failure after another, and its user is asking about the latest.
  [[nodiscard]] bool is_live_session() const {
    return ending_.kind == Ending::Kind::kRunning && replay_.model.process().fact("python");
  }

  [[nodiscard]] const ThreadHistory& thread_of(const Call& call) const {
    return replay_.threads.at(call.thread);
  }

  // Whether it deserves a finding however the program ended.
  [[nodiscard]] bool is_fault(const Incident& incident) const {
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

  // Whether the program knew of the failure, and lived with it or wanted it.
  [[nodiscard]] bool was_handled(const Incident& incident) const {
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

  [[nodiscard]] Weight weight_of(const Incident& incident) const {
    using enum Weight;
    const Tie tie = ties_.of(incident.latest());
    const Operation& call = incident.latest();
    const ThreadHistory& thread = thread_of(call);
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
    if ((!incident.root().routine.empty() &&
         (tie == Tie::kNone || !may_be_fatal(incident.root()))) ||
        (incident.site_had_succeeded && call.status_has({Word::kNotFound})))
      return kNone;
    const bool is_clean_up = call.effect() == Effect::kReleases;
    if (tie != Tie::kNone)
      return is_clean_up ? kLastFailure : tie == Tie::kNamesSubject ? kNamesSubject : kSameFunction;
    const bool is_suspect = is_a_mistake(incident) || (!is_probe(call) && !is_clean_up);
    return is_suspect && ending_.gave_up() && !ties_.exception() &&
                   !ties_.words().are_about_a_file()
               ? kLastFailure
               : kNone;
  }

  void blame_fatal_failure() {
    if (!ties_.has_trouble()) return;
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
    if (fatal == nullptr) return;
    Finding& finding = finding_for(*fatal);
    finding.led_to_ending = true;
    const bool is_tied = best.first != kDoubtfulRetry && ties_.of(fatal->latest()) != Tie::kNone;
    const bool is_sure = best.first >= kLostWork || finding.reason.is_always_a_fault ||
                         finding.reason.denies_gpu || is_a_mistake(fatal->root()) ||
                         (is_tied && !is_probe(fatal->root().latest()));
    if (!is_sure) finding.reason.confidence = Confidence::kLikely;
    is_settled_ = best.first > kLostWork;
  }

  Finding& add_finding(const Explained& explained, std::optional<model::CallInContext> culprit) {
    Finding& finding = findings_.emplace_back();
    finding.rule = explained.rule;
    finding.reason = explained.reason;
    finding.ending = ending_;
    if (!explained.reason.call_is_innocent) finding.culprit = std::move(culprit);
    if (explained.reason.blames)
      finding.culprit = replay_.model.in_context(*explained.reason.blames);
    if (explained.reason.other) finding.other = replay_.model.in_context(*explained.reason.other);
    for (const Call& suspect : explained.reason.suspects)
      finding.suspects.push_back(replay_.model.in_context(suspect));
    finding.time_ns = finding.culprit ? finding.culprit->call.start_ns : ending_.time_ns;
    return finding;
  }

  // Nothing that rests on an unknown is confirmed.
  void weigh_unknowns(const Incident& symptom, Reason& reason) const {
    const Incident& root = symptom.root();
    const Call& call = root.first.call;
    bool is_unknown = root.recovery == Recovery::kUnlikely && !reason.is_always_a_fault;
    if (is_unknown) reason.why += fmt::format(". {}", root.doubt);
    for (const Incident* step = &symptom; step != &root && !is_fault(root); step = step->link.cause)
      is_unknown = is_unknown || !step->link.is_proved || step->recovery == Recovery::kUnlikely;
    // The failure behind a null, a zero or a bare status may be among the missing calls.
    const bool may_be_a_symptom = root.explained.is_only_the_status ||
                                  root.explained.priority == Priority::kHandles ||
                                  std::ranges::count(call[reason.marked].handles(), 0) != 0;
    is_unknown = is_unknown || (may_be_a_symptom && thread_of(call).first_gap_ns <= call.start_ns);

    const bool may_be_wanted = ties_.of(call) < Tie::kNamesCall && !reason.is_always_a_fault &&
                               is_in_test(symbols_.frames(call));
    if (may_be_wanted) reason.why += ". A test made this call, and may have meant it to fail";
    if (is_unknown || may_be_wanted) reason.confidence = Confidence::kLikely;
  }

  // One cause is one finding, however many calls repeat it.
  Finding& finding_for(const Incident& symptom) {
    const Incident& root = symptom.root();
    if (const auto known = by_root_.find(&root); known != by_root_.end()) return *known->second;
    const auto same = std::ranges::find_if(
        by_root_, [&](const auto& entry) { return have_one_cause(*entry.first, root); });
    const uint64_t count = std::max<uint64_t>(root.open_count, 1);
    if (same != by_root_.end()) {
      Finding& finding = *same->second;
      finding.count += count;
      const bool is_earlier = root.first.call.start_ns < finding.time_ns;
      if (is_earlier != is_live_session() && finding.culprit && !finding.reason.blames &&
          !(finding.led_to_ending && is_settled_)) {
        finding.culprit = root.first;
        finding.time_ns = root.first.call.start_ns;
        finding.inner_failures = root.inner_failures;
        finding.reason = root.explained.reason;
        weigh_unknowns(symptom, finding.reason);
      }
      return *(by_root_[&root] = &finding);
    }
    Finding& finding = add_finding(root.explained, root.first);
    weigh_unknowns(symptom, finding.reason);
    if (root.explained.reason.blames || root.explained.reason.call_is_innocent) {
      finding.consequences.push_back({root.first.call, "it only reported the error", count});
    } else {
      finding.count = count;
      finding.inner_failures = root.inner_failures;
    }
    return *(by_root_[&root] = &finding);
  }

  void blame_link(const Link& link, const Call& symptom) {
    Finding& finding = finding_for(*link.cause);
    finding.consequences.push_back({symptom, link.how, 1});
    finding.led_to_ending = true;
    if (!link.is_proved) finding.reason.confidence = Confidence::kLikely;
  }

  // A kernel that crashed on a null buffer is itself only a symptom.
  Finding* add_unless_symptom(const Explained& explained,
                              std::optional<model::CallInContext> culprit) {
    const std::optional<Call>& launch = explained.reason.blames;
    const Link link =
        launch ? find_cause_of_null_argument(*launch, replay_.model.objects(), replay_.incidents)
               : Link{};
    if (link.cause == nullptr) return &add_finding(explained, std::move(culprit));
    blame_link(link, *launch);
    return nullptr;
  }

  void blame_unreturned(const Unreturned& stuck, Diagnosis& diagnosis) {
    const Call& call = stuck.call.call;
    const bool died_inside = ending_.thread == call.thread && ending_.is_own_doing();
    // A cause that lies in no call needs saying only once, however many threads it struck.
    if (stuck.explained && stuck.explained->reason.call_is_innocent && ending_is_explained())
      return;
    if (died_inside && stuck.link.cause != nullptr) return blame_link(stuck.link, call);
    if (!stuck.explained) return;
    const Reason& reason = stuck.explained->reason;
    if (!died_inside && !reason.is_always_a_fault) {
      // A busy program is always in some call, and one that ends of itself did not hang.
      const uint64_t waited_ns = ending_.time_ns - std::min(ending_.time_ns, call.start_ns);
      if (ending_.replaced_by_exec || (ending_.is_own_doing() && !ending_.gave_up())) return;
      const bool is_timed = ending_.time_ns != 0;
      if (is_timed && waited_ns / kHangFactor <= stuck.longest_ns) return;
      if (waited_ns < kShortestHangNs) {
        if (!ending_.is_own_doing() && ending_.kind != Ending::Kind::kRunning)
          add_interruption(call, reason, ending_, symbols_, diagnosis);
        return;
      }
    }
    Finding* finding = add_unless_symptom(*stuck.explained, stuck.call);
    if (finding == nullptr) return;
    finding->inner_failures = stuck.inner_failures;
    // A hang with no reason of its own may well follow from work that was lost before it.
    finding->led_to_ending =
        died_inside || reason.is_always_a_fault ||
        std::ranges::none_of(replay_.incidents, [&](const Incident& incident) {
          return is_fault(incident) && incident.latest().start_ns < call.start_ns;
        });
  }

  void blame_outcome(const Outcome& outcome) {
    const std::optional<Explained> explained = explain_outcome(outcome);
    if (Finding* finding = explained ? add_unless_symptom(*explained, std::nullopt) : nullptr)
      finding->led_to_ending = ending_.is_bad();
  }

  // It takes the place of a finding about the crash that it brought on.
  void blame_silent_fault(const Explained& explained) {
    const std::optional<Call>& launch = explained.reason.blames;
    const bool explains_ending = ending_.is_bad() && !ending_is_explained();
    add_finding(explained, std::nullopt).led_to_ending = explains_ending;
    if (explained.reason.confidence != Confidence::kConfirmed || !launch) return;
    const auto crash =
        std::find_if(findings_.begin(), findings_.end() - 1, [&](const Finding& each) {
          return each.rule == "heap-corrupted" ||
                 (each.rule != explained.rule && each.culprit && each.culprit->call.is(*launch));
        });
    if (crash == findings_.end() - 1) return;
    *crash = std::move(findings_.back());
    crash->led_to_ending = true;
    findings_.pop_back();
  }

  // A hazard may have done no harm in this run, so it explains the ending only if nothing else
  // does.
  void blame_hazards(std::vector<Explained> found, const Outcome& outcome, Diagnosis& diagnosis) {
    if (outcome.hazards == nullptr) return;
    std::ranges::copy(outcome.hazards->found(), std::back_inserter(diagnosis.hazards));
    std::erase_if(found, [](const Explained& each) { return !each.reason.hazard; });
    std::ranges::stable_sort(found, {}, [](const Explained& each) {
      const model::Hazard& hazard = *each.reason.hazard;
      return std::tuple(each.reason.if_ended_well, each.reason.confidence,
                        hazard.later.command->call.start_ns);
    });
    for (const Explained& explained : found) {
      const bool has_cause = !findings_.empty();
      const Standing standing = standing_of(explained.reason, outcome, has_cause);
      if (standing != Standing::kFinding) {
        mention(explained.reason, standing, diagnosis);
      } else {
        add_finding(explained, std::nullopt).led_to_ending = !has_cause && ending_.is_bad();
      }
    }
  }

  // A program that is kept from its GPU may well go on, and exit with 0.
  void blame_denial(const std::vector<Explained>& unused) {
    if (std::ranges::any_of(findings_, [](const Finding& each) { return each.reason.denies_gpu; }))
      return;
    const size_t others = findings_.size();
    for (const Incident& incident : replay_.incidents) {
      // Another platform's devices do not make up for this one's.
      const bool stands =
          incident.is_open() ||
          (incident.retry && searched_in(*incident.retry) != searched_in(incident.latest()));
      if (incident.explained.reason.denies_gpu && incident.link.cause == nullptr && stands)
        finding_for(incident);
    }
    const auto denial =
        std::ranges::find_if(unused, [](const Explained& each) { return each.reason.denies_gpu; });
    if (findings_.size() == others && denial != unused.end() &&
        std::ranges::count(findings_, denial->rule, &Finding::rule) == 0)
      add_finding(*denial, std::nullopt);
    for (Finding& finding : findings_ | std::views::drop(others)) finding.is_only_a_denial = true;
  }

  [[nodiscard]] std::string why_harmless(const Incident& incident) const {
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

  void account_for(const Incident& incident, Diagnosis& diagnosis) {
    if (const auto blamed = by_root_.find(&incident.root()); blamed != by_root_.end()) {
      if (incident.link.cause != nullptr)
        blamed->second->consequences.push_back(
            {incident.first.call, incident.link.how, incident.count});
      return;
    }
    // A stale last error blames a failure that would otherwise be harmless.
    if (std::ranges::any_of(findings_, [&](const Finding& finding) {
          return finding.reason.blames && finding.reason.blames->is(incident.latest());
        }))
      return;
    const Operation& call = incident.latest();
    if (is_fault(incident) && diagnosis.notes.size() < kMostLeads &&
        !is_in_test(symbols_.frames(call))) {
      diagnosis.notes.push_back("The program caught an error and went on without that work. " +
                                describe_failure(incident, symbols_));
    } else if (call.status_has({Word::kNoMemory}) && !call.has(Word::kHost) &&
               !incident.is_pools_attempt && incident.recovery == Recovery::kLikely) {
      diagnosis.notes.push_back(
          fmt::format("{} found no device memory, and the program went on. If it did that work on "
                      "the CPU or in smaller pieces, the result is right but came more slowly.",
                      call.name()));
    }
    diagnosis.harmless.push_back({incident.first, incident.count, why_harmless(incident)});
  }

  void hand_over(Diagnosis& diagnosis) {
    std::vector<Finding> sorted(findings_.begin(), findings_.end());
    // A finding with a culprit says more than one about the whole process.
    std::ranges::stable_sort(sorted, {}, [&](const Finding& finding) {
      return std::tuple(finding.is_only_a_denial, finding.reason.hazard != nullptr,
                        !finding.culprit && !finding.reason.call_is_innocent,
                        !finding.led_to_ending,
                        finding.reason.hazard && finding.reason.confidence == Confidence::kLikely,
                        is_live_session() ? ~finding.time_ns : finding.time_ns);
    });
    for (Finding& finding : sorted) {
      std::ranges::stable_sort(finding.consequences, {},
                               [](const Consequence& each) { return each.call.start_ns; });
      diagnosis.findings.push_back(std::move(finding));
    }
  }

  Replay replay_;
  const Ending& ending_;
  symbols::Symbolizer& symbols_;
  Ties ties_;
  bool is_settled_ = false;  // The last words named the culprit.
  std::deque<Finding> findings_;
  std::map<const Incident*, Finding*> by_root_;
};

}  // namespace

void judge_process(const read::Process& process, const Ending& ending, std::string_view last_line,
                   symbols::Symbolizer& symbols, Races races, Diagnosis& diagnosis) {
  Judge(process, ending, last_line, symbols, races).decide(diagnosis);
}

}  // namespace gputrace::diagnose
