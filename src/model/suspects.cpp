// The part of Order that lists unfinished work, and the launches that may have faulted.

#include <algorithm>

#include "model/activity.h"
#include "model/order.h"

namespace gputrace::model {

std::vector<Work> Order::gather(
    const std::function<bool(uint64_t, const Lane&, const Work&)>& fits) const {
  std::map<Site, Work> by_site;
  for (const auto& [id, lane] : lanes_) {
    for (const Work& work : lane.work) {
      if (!fits(id, lane, work)) continue;
      const auto [known, is_new] = by_site.try_emplace(site_of(work.latest), work);
      if (is_new) continue;
      known->second.count += work.count;
      known->second.since_ns = std::min(known->second.since_ns, work.since_ns);
      if (work.latest.start_ns > known->second.latest.start_ns) known->second.latest = work.latest;
    }
  }
  std::vector<Work> found;
  found.reserve(by_site.size());
  for (auto& [site, work] : by_site) found.push_back(std::move(work));
  std::ranges::sort(found, {}, [](const Work& work) { return work.latest.start_ns; });
  return found;
}

std::vector<Work> Order::unfinished(api::Family family, Role role) const {
  return gather([&](uint64_t /*id*/, const Lane& lane, const Work& work) {
    return lane.family == family && work.latest.role() == role;
  });
}

Suspects Order::suspects(api::Family family, uint64_t context) const {
  // A lane runs in order, so a record of CUPTI's speaks for all that came before; for its own
  // call, only if that launched a single kernel.
  std::map<std::pair<uint32_t, uint64_t>, std::pair<uint64_t, uint64_t>> proofs;
  const read::Process* process = nullptr;
  for (const auto& [id, lane] : lanes_) {
    for (const Work& work : lane.work) {
      const Operation& call = work.latest;
      process = call.process;
      const bool is_whole = call.signature->kernel_parameter >= 0;
      proofs[{call.thread, call.number}] = {id, is_whole ? call.end_ns : call.start_ns};
    }
  }
  if (process == nullptr) return {{}, !has_forgotten()};
  std::map<uint64_t, uint64_t> finished_ns;
  for_each_activity(*process, [&](const Activity& activity) {
    const auto proof = proofs.find({activity.thread, activity.outermost_call});
    if (proof == proofs.end()) return;
    uint64_t& until_ns = finished_ns[proof->second.first];
    until_ns = std::max(until_ns, proof->second.second);
  });
  std::vector<Work> launches = gather([&](uint64_t id, const Lane& lane, const Work& work) {
    return lane.family == family && work.latest.role() == Role::kLaunches &&
           (context == 0 || lane.context == 0 || lane.context == context) &&
           (!work.latest.succeeded() || work.latest.end_ns > finished_ns[id]);
  });
  // Nothing promises that a kernel which faulted gets no record, or spares other contexts.
  if (launches.empty()) return {unfinished(family, Role::kLaunches), false};
  return {std::move(launches), !has_forgotten()};
}

}  // namespace gputrace::model
