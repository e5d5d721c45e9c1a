#include "diagnose/culprit.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "diagnose/exception.h"
#include "diagnose/last_words.h"
#include "diagnose/replay.h"
#include "diagnose/rules/versions/setup.h"
#include "diagnose/walk_back.h"

namespace gputrace::diagnose {
namespace {

using read::Call;
using read::Ending;
using Effect = read::Signature::Effect;
using Role = read::Signature::Role;

constexpr uint64_t kMostMadeTogether = 8;

class Judge {
 public:
  Judge(const read::Process& process, const Ending& ending, symbols::Symbolizer& symbols)
      : replay_(process, ending, symbols),
        ending_(ending),
        symbols_(symbols),
        exception_(Exception::of(ending)),
        quoted_(quoted_failure()) {}

  void decide(Diagnosis& diagnosis) {
    for (const Unreturned& stuck : replay_.unreturned) blame_unreturned(stuck);
    if (const Incident* fatal = failure_it_died_of(); fatal != nullptr && !ending_is_explained()) {
      Finding& finding = finding_for(fatal->root());
      finding.led_to_ending = true;
      if (fatal != quoted_ && is_probe(fatal->first.call) && fatal->cause == nullptr &&
          !finding.reason.is_always_a_fault)
        finding.reason.confidence = Confidence::kLikely;
    }
    if (!ending_is_explained()) blame_outcome();
    for (const Incident& incident : replay_.incidents) {
      if (!is_fault(incident)) continue;
      if (!was_got_over(incident)) {
        finding_for(incident.root());
      } else if (got_over_.insert(&incident).second && got_over_.size() == 1) {
        diagnosis.notes.push_back(
            fmt::format("{} failed at {} and was not redone, but the program went on, and its "
                        "exception is about "
                        "something else.",
                        incident.first.call.name(), symbols_.place(incident.first.call)));
      }
    }
    for (const Incident& incident : replay_.incidents) account_for(incident, diagnosis);
    diagnosis.nested_failures += replay_.nested_failures;
    note_installation(diagnosis);
    note_last_calls(diagnosis);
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

  [[nodiscard]] uint64_t last_progress_on(uint32_t thread) const {
    const auto found = replay_.last_progress.find(thread);
    return found == replay_.last_progress.end() ? 0 : found->second;
  }

  // Whether it deserves a finding however the program ended.
  [[nodiscard]] bool is_fault(const Incident& incident) const {
    if (!incident.is_open()) return false;
    const Call& call = incident.first.call;
    if (is_sticky(call) ||
        (incident.cause == nullptr && incident.explained.reason.is_always_a_fault))
      return true;
    if (!loses_work(call) || (incident.cause == nullptr && is_dispensable(call))) return false;
    // A tuner tries many variants from one place, and its last may well fail.
    const Incident& root = incident.root();
    const Role role = root.latest.signature->role;
    const bool is_sweep = (role == Role::kLaunches || role == Role::kBuilds) &&
                          (root.is_a_trial || (root.redone_by && incident.redone_by));
    return !is_sweep || (ending_.is_bad() && ending_.is_own_doing());
  }

  // A program that goes on asking, or has what it was searching for, has not died of a question.
  [[nodiscard]] bool was_passed_over(const Incident& incident) const {
    constexpr uint64_t kMostAnswersAfter = 8;
    const Incident& root = incident.root();
    if (&root != &incident && !root.routine.empty()) return true;
    return is_probe(incident.latest) &&
           (replay_.answers - incident.answers_before > kMostAnswersAfter ||
            (incident.place_had_succeeded &&
             incident.latest.status_name() == "CL_DEVICE_NOT_FOUND"));
  }

  // Programs often make several objects and then check them all. The next one made looks like a
  // retry, until the program gives up before doing any work.
  [[nodiscard]] const Incident* creation_it_gave_up_on() const {
    for (const Incident& incident : replay_.incidents) {
      const Call& call = incident.latest;
      if (!incident.redone_by || incident.work_before != replay_.work_done || !loses_work(call) ||
          call.signature->size_parameter < 0 || !may_have_died_of(call, ending_))
        continue;
      const bool came_at_once = incident.redone_by->number == call.number + 1;
      if (came_at_once && incident.redone_by->stack_id != call.stack_id &&
          last_progress_on(call.thread) <= call.number + kMostMadeTogether)
        return &incident;
    }
    return nullptr;
  }

  [[nodiscard]] bool was_got_over(const Incident& incident) const {
    const Call& call = incident.latest;
    if (!exception_ || &incident == quoted_ || incident.cause != nullptr || is_sticky(call) ||
        incident.explained.reason.is_always_a_fault ||
        std::ranges::count(replay_.incidents, &incident, &Incident::cause) != 0)
      return false;
    if (call.number < last_progress_on(call.thread))
      return exception_->shows_recovery_from(call, symbols_);
    return is_ruled_out(call);
  }

  [[nodiscard]] bool is_ruled_out(const Call& failure) const {
    return exception_ && exception_->is_about_something_else() &&
           !exception_->may_follow_from(failure);
  }

  // The failure that the exception itself points at, whatever the program did on its way out.
  [[nodiscard]] const Incident* quoted_failure() const {
    const Incident* best = nullptr;
    auto strongest = Exception::Link::kNone;
    for (const Incident& incident : replay_.incidents) {
      if (!exception_ || !incident.is_open()) continue;
      const Exception::Link link = exception_->link_to(incident.latest, symbols_);
      if (link > strongest ||
          (best != nullptr && link == strongest && is_closer(incident.latest, best->latest))) {
        best = &incident;
        strongest = link;
      }
    }
    return best;
  }

  // Of the failures after a thread's last progress, the first is the cause and the rest are
  // clean-up.
  [[nodiscard]] const Incident* failure_it_died_of() const {
    if (!ending_.is_bad() || !ending_.is_own_doing()) return nullptr;
    if (quoted_ != nullptr) return quoted_;
    const Incident* first_real = nullptr;
    const Incident* last_probe = nullptr;
    for (const Incident& incident : replay_.incidents) {
      const Call& call = incident.latest;
      const bool on_other_thread = ending_.thread != 0 && call.thread != ending_.thread;
      // Clean-up code waits again, and that wait may succeed.
      const bool stands =
          incident.is_open() || (incident.routine.empty() && call.signature->role == Role::kWaits &&
                                 may_have_died_of(call, ending_));
      if (!stands || call.number < last_progress_on(call.thread) ||
          (on_other_thread && call.end_ns < replay_.last_progress_ns) ||
          (is_ruled_out(call) && !is_sticky(call)))
        continue;
      if (loses_work(call) ||
          (incident.cause != nullptr && loses_work(incident.root().first.call)) ||
          is_sticky(call)) {
        if (first_real == nullptr || call.start_ns < first_real->latest.start_ns)
          first_real = &incident;
      } else if (may_have_died_of(call, ending_) && !was_passed_over(incident) &&
                 (!exception_ || exception_->may_follow_from(call)) &&
                 (last_probe == nullptr || is_closer(call, last_probe->latest))) {
        last_probe = &incident;
      }
    }
    if (first_real != nullptr) return first_real;
    if (last_probe != nullptr) return last_probe;
    return exception_ && exception_->is_about_something_else() ? nullptr : creation_it_gave_up_on();
  }

  // A failed clean-up follows the real trouble; among the rest, the last had the last word.
  static bool is_closer(const Call& one, const Call& other) {
    const auto rank = [](const Call& call) {
      return std::pair(call.signature->effect != Effect::kReleases, call.start_ns);
    };
    return rank(one) > rank(other);
  }

  Finding& add_finding(const Explained& explained, std::optional<model::CallInContext> culprit) {
    Finding& finding = findings_.emplace_back();
    finding.rule = explained.rule;
    finding.reason = explained.reason;
    finding.ending = ending_;
    if (!explained.reason.is_only_a_messenger) finding.culprit = std::move(culprit);
    if (explained.reason.blames)
      finding.culprit = replay_.model.in_context(*explained.reason.blames);
    for (const Call& suspect : explained.reason.suspects)
      finding.suspects.push_back(replay_.model.in_context(suspect));
    finding.time_ns = finding.culprit ? finding.culprit->call.start_ns : ending_.time_ns;
    return finding;
  }

  // One fault met from several places is one finding.
  Finding& finding_for(const Incident& root) {
    if (const auto known = by_root_.find(&root); known != by_root_.end()) return *known->second;
    const auto same = std::ranges::find_if(by_root_, [&](const auto& entry) {
      const Incident& other = *entry.first;
      return other.explained.rule == root.explained.rule &&
             other.explained.reason.why == root.explained.reason.why &&
             other.latest.signature->name == root.latest.signature->name &&
             other.latest.status == root.latest.status;
    });
    const uint64_t count = std::max<uint64_t>(root.open_count, 1);
    if (same != by_root_.end()) {
      Finding& finding = *same->second;
      finding.count += count;
      const bool is_settled = finding.led_to_ending && quoted_ != nullptr;
      const bool is_earlier = root.first.call.start_ns < finding.time_ns;
      if (is_earlier != is_live_session() && finding.culprit && !finding.reason.blames &&
          !is_settled) {
        finding.culprit = root.first;
        finding.time_ns = root.first.call.start_ns;
      }
      return *(by_root_[&root] = &finding);
    }
    Finding& finding = add_finding(root.explained, root.first);
    if (root.explained.reason.blames || root.explained.reason.is_only_a_messenger) {
      finding.consequences.push_back({root.first.call, "it only brought the news", count});
    } else {
      finding.count = count;
      finding.inner_failures = root.inner_failures;
    }
    return *(by_root_[&root] = &finding);
  }

  void blame_unreturned(const Unreturned& stuck) {
    const Call& call = stuck.call.call;
    const bool died_inside = ending_.thread == call.thread && ending_.is_own_doing();
    // A cause that lies in no call needs saying only once, however many threads it struck.
    if (stuck.explained && stuck.explained->reason.is_only_a_messenger && ending_is_explained())
      return;
    if (died_inside && stuck.cause != nullptr) {
      Finding& finding = finding_for(stuck.cause->root());
      finding.consequences.push_back({call, stuck.link, 1});
      finding.led_to_ending = true;
    } else if (stuck.explained && (died_inside || stuck.explained->reason.is_always_a_fault ||
                                   looks_stuck(call, stuck.earlier_returns, ending_))) {
      Finding& finding = add_finding(*stuck.explained, stuck.call);
      finding.inner_failures = stuck.inner_failures;
      // A hang with no reason of its own may well follow from work that was lost before it.
      finding.led_to_ending =
          died_inside || finding.reason.is_always_a_fault ||
          std::ranges::none_of(replay_.incidents, [&](const Incident& incident) {
            return is_fault(incident) && incident.latest.start_ns < call.start_ns;
          });
      // A kernel that crashed on a null buffer is itself only a symptom.
      if (finding.reason.blames) trace_to_null_argument(finding);
    }
  }

  void blame_outcome() {
    const Call* last_call = replay_.last_call ? &*replay_.last_call : nullptr;
    const auto explained =
        explain_outcome({replay_.model, ending_, symbols_, last_call, replay_.last_progress_ns});
    if (!explained) return;
    const bool is_a_guess = explained->reason.confidence == Confidence::kLikely;
    if (is_a_guess && exception_ && exception_->is_about_something_else()) return;
    Finding& finding = add_finding(*explained, std::nullopt);
    finding.led_to_ending = ending_.is_bad();
    if (finding.reason.blames) trace_to_null_argument(finding);
  }

  // `finding` is the last one, and gives way to the failure behind it if there is one.
  void trace_to_null_argument(const Finding& finding) {
    const Call launch = *finding.reason.blames;
    const Link link = find_cause_of_null_argument(launch, replay_.model, replay_.incidents);
    if (link.cause == nullptr) return;
    findings_.pop_back();
    Finding& deeper = finding_for(link.cause->root());
    deeper.consequences.push_back({launch, link.how, 1});
    deeper.led_to_ending = true;
  }

  void account_for(const Incident& incident, Diagnosis& diagnosis) {
    if (const auto blamed = by_root_.find(&incident.root()); blamed != by_root_.end()) {
      if (incident.cause != nullptr)
        blamed->second->consequences.push_back(
            {incident.first.call, incident.link, incident.count});
      return;
    }
    // A stale last error blames a failure that would otherwise be harmless.
    const bool is_blamed = std::ranges::any_of(findings_, [&](const Finding& finding) {
      return finding.reason.blames && finding.reason.blames->is(incident.latest);
    });
    if (is_blamed) return;
    std::string why = "the program went on, and no work was lost";
    if (is_probe(incident.first.call)) why = "only a question; the program went on";
    if (incident.open_count == 0 || loses_work(incident.first.call))
      why = "the program tried again or another way, and succeeded";
    if (incident.is_a_trial) why = "one of many configurations tried, of which others worked";
    if (incident.is_open() && is_dispensable(incident.first.call))
      why = "the program can do without it, and went on";
    if (incident.first.call.status_name() == "CL_MEM_OBJECT_ALLOCATION_FAILURE") {
      diagnosis.notes.push_back(fmt::format(
          "{} found no device memory, and the program went on. If it did that work on the CPU or "
          "in smaller pieces, the result is right but came more slowly.",
          incident.first.call.name()));
    }
    if (got_over_.contains(&incident)) why = "the program went on, and died of something else";
    diagnosis.harmless.push_back({incident.first, incident.count,
                                  incident.routine.empty() ? why : std::string(incident.routine)});
  }

  void note_installation(Diagnosis& diagnosis) const {
    if (!findings_.empty()) return;
    for (std::string& note : versions::installation_notes(replay_.model))
      diagnosis.notes.push_back(std::move(note));
  }

  // With nothing to blame, what the program was last doing is still the best lead.
  void note_last_calls(Diagnosis& diagnosis) const {
    constexpr size_t kMostNoted = 4;
    if (!findings_.empty() || !replay_.last_call || diagnosis.notes.size() >= kMostNoted) return;
    if (ending_.kind == Ending::Kind::kRunning) {
      for (const Unreturned& open : replay_.unreturned | std::views::take(kMostNoted))
        diagnosis.notes.push_back(describe_last_call(open.call.call, ending_, symbols_));
      if (!replay_.unreturned.empty()) return;
    } else if (!ending_.is_bad() && !was_ended_by_library(ending_, symbols_)) {
      return;
    }
    diagnosis.notes.push_back(describe_last_call(*replay_.last_call, ending_, symbols_));
  }

  void hand_over(Diagnosis& diagnosis) {
    std::vector<Finding> sorted(findings_.begin(), findings_.end());
    // A finding with a culprit says more than one about the whole process.
    std::ranges::stable_sort(sorted, {}, [&](const Finding& finding) {
      return std::tuple(!finding.culprit && !finding.reason.is_only_a_messenger,
                        !finding.led_to_ending,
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
  std::optional<Exception> exception_;
  const Incident* quoted_;
  std::set<const Incident*> got_over_;
  std::deque<Finding> findings_;
  std::map<const Incident*, Finding*> by_root_;
};

}  // namespace

void judge_process(const read::Process& process, const Ending& ending, symbols::Symbolizer& symbols,
                   Diagnosis& diagnosis) {
  Judge(process, ending, symbols).decide(diagnosis);
}

}  // namespace gputrace::diagnose
