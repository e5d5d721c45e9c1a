// Puts one verdict on a job in the place of its ranks' own.
#include <algorithm>
#include <ranges>

#include "diagnose/advisers.h"
#include "diagnose/thresholds.h"
#include "families/nccl/causes.h"

namespace gputrace::nccl {
namespace {

using diagnose::Diagnosis;
using diagnose::Finding;
using Part = diagnose::Job::Part;

constexpr size_t kStepsShown = 6;
constexpr size_t kStepsShared = 128;

std::string capitalised(std::string text) {
  if (!text.empty()) text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

class Judge {
 public:
  Judge(Job& job, symbols::Symbolizer& symbols, Diagnosis& diagnosis)
      : job_(job), diagnosis_(diagnosis), inquiry_(job, diagnosis, symbols) {}

  void decide() {
    const bool ended_well =
        all_are([&](const Rank& rank) { return inquiry_.fate(rank) == Fate::kLeft; });
    Causes causes = find_bad_set_up(inquiry_);
    if (causes.empty()) causes = find_difference(inquiry_);
    for (const auto find : {find_death, find_absence, find_deadlock, find_stall}) {
      if (causes.empty() && !ended_well && (find == find_death || !all_have_own_trouble()))
        causes = find(inquiry_);
    }
    if (!causes.empty() && !has_lasted(causes.front())) {
      mention(causes.front());
      causes.clear();
    }
    if (!causes.empty()) blame(causes);
    if (!ended_well) acquit_launchers();
    add_remarks(causes);
    describe_ranks(!ended_well || !causes.empty());
  }

 private:
  bool all_are(const std::function<bool(const Rank&)>& fits) const {
    return std::ranges::all_of(job_.ranks, fits);
  }

  [[nodiscard]] bool all_have_own_trouble() const {
    return all_are([&](const Rank& rank) { return inquiry_.has_own_trouble(rank); });
  }

  [[nodiscard]] uint64_t longest_wait_ns() const {
    return std::ranges::max(job_.ranks | std::views::transform(&Rank::waited_ns));
  }

  // A slow rank is no fault until the job itself, or a minute, says so.
  [[nodiscard]] bool has_lasted(const Cause& cause) const {
    const bool has_timed_out_somewhere = std::ranges::any_of(job_.ranks, has_timed_out);
    if (cause.is_a_wait) {
      return has_timed_out_somewhere || std::ranges::any_of(job_.ranks, [](const Rank& rank) {
               return rank.waited_ns() >= diagnose::kShortestHangNs &&
                      rank.waited_ns() / diagnose::kHangFactor > rank.longest_gap_ns;
             });
    }
    const bool is_cycle = cause.rule == "job-wait-cycle" || cause.rule == "job-transfer-unmatched";
    return !is_cycle || has_timed_out_somewhere || longest_wait_ns() >= diagnose::kShortestWaitNs ||
           all_are([&](const Rank& rank) { return inquiry_.fate(rank) == Fate::kKilled; });
  }

  // The ranks' own leads each say a part of what is said of the job.
  void drop_interruptions() {
    std::erase_if(diagnosis_.leads,
                  [](const std::string& lead) { return contains(lead, " was interrupted: "); });
  }

  void mention(const Cause& cause) {
    // A rank by itself does not know the job's pace.
    std::erase_if(diagnosis_.findings,
                  [](const Finding& each) { return each.rule == "stuck-in-call"; });
    const bool is_timed = !all_are([&](const Rank& rank) { return rank.waited_ns() == 0; });
    if (is_timed && longest_wait_ns() < diagnose::kShortestWaitNs) return;
    drop_interruptions();
    diagnosis_.leads.insert(
        diagnosis_.leads.begin(),
        fmt::format(
            "{}. {} if it is a hang, let it run for over a minute, or to the job's timeout.",
            capitalised(cause.reason.why),
            is_timed ? fmt::format("That wait of {} may only be a slow rank;",
                                   duration(longest_wait_ns()))
                     : "How long that lasted is not known;"));
  }

  [[nodiscard]] Finding finding_for(const Cause& cause) const {
    Finding finding;
    const Finding* own =
        cause.rule == "job-rank-died" ? inquiry_.fault_of(*cause.ranks[0]) : nullptr;
    if (own != nullptr) {
      finding = *own;
    } else {
      finding.rule = cause.rule;
      finding.reason = cause.reason;
      finding.tells_ending = true;
      finding.led_to_ending = true;
      const auto holder = std::ranges::find_if(job_.ranks, [&](const Rank& rank) {
        return cause.call ? rank.process == cause.call->process
                          : cause.ranks.empty() || &rank == cause.ranks.front();
      });
      finding.ending = holder->ending;
      if (cause.call) finding.culprit = {*cause.call, "", {}};
      if (cause.reason.other) finding.other = {*cause.reason.other, "", {}};
    }
    finding.ranks = cause.numbers.empty() ? numbers_of(cause.ranks) : cause.numbers;
    return finding;
  }

  void add_victims(Finding& finding) {
    std::array<std::vector<Rank*>, 2> victims;
    for (Rank& rank : job_.ranks) {
      const Fate fate = inquiry_.fate(rank);
      const bool waited = inquiry_.is_waiting(rank) || rank.first_stuck() != nullptr;
      if (parts_.contains(&rank) || fate == Fate::kLeft || (!waited && fate == Fate::kRunning))
        continue;
      parts_[&rank] = Part::kVictim;
      victims.at(waited ? 0 : 1).push_back(&rank);
      finding.victims.push_back(rank.number);
    }
    const auto are = [&](const std::vector<Rank*>& ranks) {
      const bool is_running = inquiry_.fate(*ranks.front()) == Fate::kRunning;
      return name_of(ranks) +
             (ranks.size() == 1 ? (is_running ? " is" : " was") : (is_running ? " are" : " were"));
    };
    if (!victims[0].empty()) {
      finding.effects.push_back(are(victims[0]) + " waiting" +
                                (finding.ranks.empty()       ? ""
                                 : finding.ranks.size() == 1 ? " for it"
                                                             : " for them"));
    }
    if (!victims[1].empty()) finding.effects.push_back(name_of(victims[1]) + " ended after that");
  }

  void blame(const Causes& causes) {
    std::vector<Finding> findings;
    for (const Cause& cause : causes) {
      findings.push_back(finding_for(cause));
      for (const Rank* rank : cause.ranks) parts_[rank] = Part::kCause;
      std::ranges::copy(cause.evidence, std::back_inserter(diagnosis_.job.evidence));
    }
    add_victims(findings.front());
    const Finding* promoted =
        findings.front().tells_ending ? nullptr : inquiry_.fault_of(*causes[0].ranks[0]);
    std::set<const read::Process*> cleared(job_.launchers.begin(), job_.launchers.end());
    // Every rank is refused alike when their set-up is wrong.
    const bool is_set_up =
        is_one_of(causes[0].rule, "job-ranks-share-gpu job-members-differ job-rank-differs");
    for (Finding& finding : diagnosis_.findings) {
      const bool is_echo =
          is_set_up && finding.culprit && finding.culprit->call.signature->api == "nccl";
      if (&finding != promoted && !is_symptom(finding) && !is_echo &&
          !cleared.contains(finding.ending.process))
        findings.push_back(std::move(finding));
    }
    drop_interruptions();
    std::erase_if(diagnosis_.notes, [](const std::string& note) {
      return note.starts_with("The last GPU call ") || note.starts_with("Thread ") ||
             note.starts_with("The contents of buffers ");
    });
    // A job that never used NCCL has no fault of a GPU's to report, but the same story.
    const bool used_nccl =
        !all_are([](const Rank& rank) { return rank.members.empty() && rank.steps.empty(); });
    if (!used_nccl && promoted == nullptr && findings.size() == 1) {
      const Finding& story = findings.front();
      diagnosis_.job.first_ending = story.ending;
      diagnosis_.job.summary = story.headline();
      for (const std::string& effect : story.effects) diagnosis_.job.summary += "; " + effect;
      diagnosis_.leads.insert(
          diagnosis_.leads.begin(),
          fmt::format("{}. To go on, {}.", capitalised(story.reason.why), story.reason.help));
      findings.clear();
    }
    diagnosis_.findings = std::move(findings);
  }

  // A launcher looks for GPUs too, and ends badly whenever one of its ranks does.
  void acquit_launchers() {
    std::erase_if(diagnosis_.findings, [&](const Finding& finding) {
      return std::ranges::count(job_.launchers, finding.ending.process) != 0;
    });
  }

  void add_remarks(const Causes& causes) {
    const std::vector<Oddity> oddities = find_oddities(job_);
    for (const Oddity& oddity : oddities | std::views::take(diagnose::kMostDifferences)) {
      if (causes.empty() || !contains(causes.front().reason.why, oddity.text))
        diagnosis_.notes.push_back("The ranks are not alike: " + oddity.text + ".");
    }
    if (const std::string shared = describe_shared_gpu(job_);
        !shared.empty() && (causes.empty() || causes.front().rule != "job-ranks-share-gpu"))
      diagnosis_.notes.push_back(shared);
    const bool was_trimmed = std::ranges::any_of(diagnosis_.endings, [](const read::Ending& each) {
      return each.process->fact("shared")["trimmed_processes"].number() != 0;
    });
    if (!was_trimmed) diagnosis_.job.unseen_ranks = job_.unseen_ranks;
    if (!diagnosis_.job.unseen_ranks.empty()) {
      diagnosis_.not_seen.push_back(
          fmt::format("The trace has no file of {}: on another host, not traced, or ended before "
                      "any GPU call. Files from every host can be put in one folder.",
                      numbered("rank", job_.unseen_ranks)));
    }
    const std::vector<Rank*> blind = inquiry_.ranks_where(
        [](const Rank& rank) { return rank.members.empty() && !rank.steps.empty(); });
    if (!blind.empty()) {
      diagnosis_.not_seen.push_back(fmt::format(
          "NCCL is linked into {}, so only the names of its kernels were seen, and not their "
          "communicators, counts, roots or peers.",
          name_of(blind)));
    }
    if (!causes.empty() && !all_are([](const Rank& rank) { return !rank.uses_graphs; }))
      diagnosis_.not_seen.emplace_back("Collectives that a graph replays are not counted.");
  }

  void describe_ranks(bool keeps_evidence) {
    diagnose::Job& out = diagnosis_.job;
    for (const Rank& rank : job_.ranks) {
      const auto part = parts_.find(&rank);
      out.ranks.push_back({rank.number, rank.process,
                           part == parts_.end() ? Part::kOther : part->second,
                           describe_state(rank, inquiry_.symbols), latest_steps(rank)});
      if (!keeps_evidence) continue;
      std::ranges::copy(rank.evidence, std::back_inserter(out.evidence));
      for (const Step& step : rank.steps) {
        if (step.is_stuck || step.serial + kStepsShared > rank.steps.back().serial)
          out.evidence.push_back(step.call);
      }
    }
  }

  // Up to the first that is stuck.
  static std::vector<diagnose::Job::Step> latest_steps(const Rank& rank) {
    const auto stuck = std::ranges::find_if(rank.steps, &Step::is_stuck);
    const auto end = stuck == rank.steps.end() ? stuck : stuck + 1;
    std::vector<diagnose::Job::Step> shown;
    for (auto step = end - std::min<ptrdiff_t>(end - rank.steps.begin(), kStepsShown); step != end;
         ++step) {
      shown.push_back({(step->member == nullptr
                            ? ""
                            : fmt::format("comm {} #{}: ", step->member->number, step->sequence)) +
                           describe_operation(*step),
                       step->is_stuck});
    }
    return shown;
  }

  Job& job_;
  Diagnosis& diagnosis_;
  Inquiry inquiry_;
  std::map<const Rank*, Part> parts_;
};

void judge_job(const read::Run& /*run*/, symbols::Symbolizer& symbols, Diagnosis& diagnosis) {
  Job job(diagnosis.endings);
  if (!job.ranks.empty()) Judge(job, symbols, diagnosis).decide();
}

const diagnose::SecondOpinion kJob(diagnose::SecondOpinion::Scope::kJob, judge_job);

}  // namespace
}  // namespace gputrace::nccl
