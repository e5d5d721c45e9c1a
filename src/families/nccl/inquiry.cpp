#include <algorithm>

#include "families/nccl/causes.h"

namespace gputrace::nccl {

using diagnose::Finding;

bool is_symptom(const Finding& finding) {
  return finding.rule == "stuck-in-call" || finding.rule == "nccl-peer-lost" ||
         (finding.culprit && !finding.culprit->call.failed() &&
          finding.rule == "died-inside-call" && finding.culprit->call.is_any({"ncclCommAbort"}));
}

Inquiry::Inquiry(Job& its_job, const diagnose::Diagnosis& diagnosis,
                 symbols::Symbolizer& its_symbols)
    : job(its_job), symbols(its_symbols), meetings(find_meetings(its_job)) {
  std::set<const read::Process*> bereft;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.rule == "nccl-peer-lost") bereft.insert(finding.ending.process);
    if (!is_symptom(finding) && (finding.led_to_ending || !finding.reason.kernels_deed.empty()))
      faults_.try_emplace(finding.ending.process, &finding);
  }
  for (const Rank& rank : job.ranks) {
    Fate& fate = fates_[&rank] = fate_of(rank, symbols);
    if (fate == Fate::kDied && bereft.contains(rank.process)) fate = Fate::kGaveUp;
    // What goes wrong once a communicator has been aborted is no cause.
    if (const Finding* fault = fault_of(rank);
        fault != nullptr && fate == Fate::kGaveUp && rank.gave_up && rank.wait &&
        fault->reason.kernels_deed.empty() && fault->time_ns >= rank.gave_up->start_ns)
      faults_.erase(rank.process);
    if (rank.wait || waits_on_host(rank, symbols)) waiting_.insert(&rank);
  }
}

const Finding* Inquiry::fault_of(const Rank& rank) const {
  const auto found = faults_.find(rank.process);
  return found == faults_.end() ? nullptr : found->second;
}

std::vector<Rank*> Inquiry::ranks_where(const std::function<bool(const Rank&)>& fits) const {
  std::vector<Rank*> found;
  for (Rank& rank : job.ranks) {
    if (fits(rank)) found.push_back(&rank);
  }
  return found;
}

const Habits& Inquiry::habits() const {
  if (!habits_) habits_.emplace(job);
  return *habits_;
}

Confidence Inquiry::if_nothing_was_missed() const {
  return diagnose::confirmed_if(std::ranges::none_of(job.ranks, [](const Rank& rank) {
    return rank.process->may_lack_any_call() ||
           rank.process->header().reached(format::Limit::kCollectives);
  }));
}

}  // namespace gputrace::nccl
