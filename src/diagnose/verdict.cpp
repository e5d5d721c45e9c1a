#include "diagnose/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "diagnose/causes.h"
#include "diagnose/failure_kinds.h"
#include "diagnose/gravity.h"
#include "diagnose/leads.h"
#include "diagnose/limits.h"
#include "diagnose/standing.h"
#include "diagnose/thresholds.h"
#include "model/hazards/hazards.h"

namespace gputrace::diagnose {
namespace {

using model::Operation;
using read::Call;
using read::Ending;

// The argument that a rule found fault with, or else its whole reason.
std::string mistake_in(const Incident& incident) {
  const Reason& reason = incident.explained.reason;
  return reason.marked.empty() ? reason.why : model::name_in(incident.first.call, reason.marked);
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

class Judge {
 public:
  Judge(const read::Process& process, const Ending& ending, std::string_view last_line,
        symbols::Symbolizer& symbols, Races races)
      : replay_(process, ending, symbols, races),
        ending_(ending),
        symbols_(symbols),
        ties_(ending, last_line, symbols),
        gravity_(replay_, ending, ties_, symbols) {}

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
      if (gravity_.is_fault(incident) && !gravity_.was_handled(incident)) finding_for(incident);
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

  void blame_fatal_failure() {
    const std::optional<Gravity::Fatal> fatal = gravity_.fatal_failure();
    if (!fatal) return;
    Finding& finding = finding_for(*fatal->incident);
    finding.led_to_ending = true;
    if (!fatal->is_sure && !finding.reason.is_always_a_fault && !finding.reason.denies_gpu)
      finding.reason.confidence = Confidence::kLikely;
    is_settled_ = fatal->is_named;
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
    for (const Incident* step = &symptom; step != &root && !gravity_.is_fault(root);
         step = step->link.cause)
      is_unknown = is_unknown || !step->link.is_proved || step->recovery == Recovery::kUnlikely;
    // The failure behind a null, a zero or a bare status may be among the missing calls.
    const bool may_be_a_symptom = root.explained.is_only_the_status ||
                                  root.explained.priority == Priority::kHandles ||
                                  std::ranges::count(call[reason.marked].handles(), 0) != 0;
    is_unknown = is_unknown || (may_be_a_symptom &&
                                replay_.threads.at(call.thread).first_gap_ns <= call.start_ns);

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
          return gravity_.is_fault(incident) && incident.latest().start_ns < call.start_ns;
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
    if (gravity_.is_fault(incident) && diagnosis.notes.size() < kMostLeads &&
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
    diagnosis.harmless.push_back({incident.first, incident.count, gravity_.why_harmless(incident)});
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
  Gravity gravity_;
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
