// The part of Order that follows a wait down through events, from queue to queue.

#include <algorithm>
#include <deque>

#include "model/order.h"

namespace gputrace::model {
namespace {

constexpr size_t kMostOtherQueues = 8;

}  // namespace

void Order::note_dependency(const Operation& operation, const Event& awaited, Timeline& timeline) {
  if (!awaited.source || awaited.source->queue.key() == operation.queue->key()) return;
  std::vector<Dependency>& known = timeline.dependencies;
  std::erase_if(known, [&](const Dependency& each) {
    return each.queue.key() == awaited.source->queue.key();
  });
  if (known.size() == kMostOtherQueues) known.erase(known.begin());
  known.emplace_back(*awaited.source).waiter = operation;
}

std::vector<Dependency> Order::path_to(const Operation& wait, const Work& work) const {
  if (!work.latest.queue) return {};
  const auto goal = work.latest.queue->key();
  std::deque<std::vector<Dependency>> paths;
  std::set<Captures::key_type> visited;
  const auto go_on = [&](std::vector<Dependency> path, const Dependency& step) {
    // An event from before the work does not stand for it.
    if (step.signaller.start_ns < work.since_ns || !visited.insert(step.queue.key()).second) return;
    path.push_back(step);
    paths.push_back(std::move(path));
  };
  const auto go_on_from = [&](const std::vector<Dependency>& path, const Queue& queue) {
    const auto timeline = timelines_.find(queue.key());
    if (timeline == timelines_.end()) return;
    for (const Dependency& step : timeline->second.dependencies) go_on(path, step);
  };
  if (wait.queue && wait.queue->key() == goal) return {};
  for (const uint64_t handle : wait.awaited_events) {
    if (const Event* awaited = event(wait, handle); awaited != nullptr && awaited->source)
      go_on({}, *awaited->source);
  }
  if (wait.queue) go_on_from({}, *wait.queue);
  for (; !paths.empty(); paths.pop_front()) {
    if (paths.front().back().queue.key() == goal) return paths.front();
    go_on_from(paths.front(), paths.front().back().queue);
  }
  return {};
}

}  // namespace gputrace::model
