#include "families/nccl/gpu_progress.h"

#include <algorithm>
#include <ranges>

#include "families/cuda/state.h"
#include "model/activity.h"

namespace gputrace::nccl {
namespace {

constexpr size_t kMostLaunches = 8192;

}  // namespace

void GpuProgress::apply(const model::Operation& call, const model::Order& order) {
  if (const uint64_t group = call.is_any({"ncclGroupEnd"}) ? call.notes()["group"].number() : 0) {
    for (Launch& launch : launches_ | std::views::reverse) {
      if (launch.call.notes()["group"].number() != group) break;
      launch.launcher = call.number;
    }
  }
  if (call.role() != model::Role::kLaunches || call.is_sample || !order.own_place()) return;
  while (!launches_.empty() && order.is_finished(launches_.front().place)) {
    launches_.pop_front();
    has_forgotten_ = false;
  }
  if (launches_.size() == kMostLaunches) {
    launches_.pop_front();
    has_forgotten_ = true;
  }
  launches_.push_back(
      {call, call.kernel, order.own_place(), call.number, cuda::is_collective(call)});
}

void GpuProgress::find_place(Rank& rank, const model::Order& order) const {
  std::multimap<std::pair<uint32_t, uint64_t>, model::Place> places;
  for (const Launch& launch : launches_)
    places.emplace(std::pair(launch.call.thread, launch.launcher), launch.place);
  std::map<uint64_t, uint64_t> reached_ns;  // By lane.
  model::for_each_activity(*rank.process, [&](const model::Activity& activity) {
    // An abort lets the kernels go on.
    if (rank.gave_up && activity.end_ns > rank.until_ns) return;
    const auto [first, last] = places.equal_range({activity.thread, activity.outermost_call});
    for (const model::Place& place : std::ranges::subrange(first, last) | std::views::values)
      reached_ns[place.lane] = std::max(reached_ns[place.lane], place.time_ns);
  });
  const model::ActivitySummary summary = model::summarise_activity(*rank.process);
  const auto first = std::ranges::find_if(launches_, [&](const Launch& launch) {
    return !order.is_finished(launch.place) && launch.place.time_ns > reached_ns[launch.place.lane];
  });
  if (first == launches_.end() || summary.records == 0) return;
  rank.gpu_is_at_step = first->is_step;
  // A record that was dropped would look just the same.
  if (first->is_step || summary.dropped != 0 || has_forgotten_) return;
  rank.unfinished_launch = first->call;
  rank.unfinished_kernel = first->kernel;
}

}  // namespace gputrace::nccl
