#include "model/order.h"

#include <algorithm>

#include "model/activity.h"

namespace gputrace::model {
namespace {

using Completes = Operation::Completes;
using Kind = Queue::Kind;

// These bound the viewer's time and memory.
constexpr size_t kMostSites = 4096;
constexpr size_t kMostSideLanes = 64;
constexpr size_t kMostEvents = 250'000;

// A call that had not returned by then may not have been queued.
bool covers(uint64_t time_ns, const read::Call& call) {
  return call.start_ns == time_ns || (call.succeeded() && call.end_ns <= time_ns);
}

template <class Clock>
void advance(Clock& clock, uint64_t lane, uint64_t time_ns) {
  const auto entry = std::ranges::lower_bound(clock, lane, {}, &Clock::value_type::first);
  if (entry == clock.end() || entry->first != lane) {
    clock.emplace(entry, lane, time_ns);
  } else {
    entry->second = std::max(entry->second, time_ns);
  }
}

}  // namespace

const Order::Event* Order::event(const Operation& operation, uint64_t handle) const {
  const auto found = events_.find({operation.family(), handle});
  return found == events_.end() ? nullptr : &found->second;
}

void Order::fill_clock(const Operation& operation, Clock& clock) const {
  clock.clear();
  const auto join = [&](const Clock& other) {
    for (const auto& [lane, time_ns] : other) {
      if (lanes_.contains(lane)) advance(clock, lane, time_ns);
    }
  };
  const auto join_all_of = [&](const Timeline& timeline) {
    join(timeline.after);
    advance(clock, timeline.lane, operation.start_ns);
    for (const uint64_t lane : timeline.side_lanes) advance(clock, lane, operation.start_ns);
  };
  for (const uint64_t handle : operation.awaited_events) {
    if (const Event* awaited = event(operation, handle)) join(awaited->clock);
  }
  if (operation.completes == Completes::kContext) {
    for (const auto& [id, lane] : lanes_) {
      if (lane.family == operation.family() && lane.context == operation.owner.context)
        advance(clock, id, operation.start_ns);
    }
  }
  if (!operation.queue) return;
  const auto [family, context, handle, kind] = *operation.queue;
  if (const auto own = timelines_.find(operation.queue->key()); own != timelines_.end()) {
    const bool follows_all = operation.awaited_events.empty() &&
                             (operation.role() == Role::kWaits || operation.has(Word::kMarker) ||
                              operation.has(Word::kBarrier));
    kind != Kind::kOutOfOrder || follows_all ? join_all_of(own->second) : join(own->second.after);
  }
  if (kind != Kind::kLegacy && kind != Kind::kBlocking) return;
  const auto end =
      timelines_.upper_bound({family, context, kind == Kind::kLegacy ? UINT64_MAX : 0});
  for (auto other = timelines_.lower_bound({family, context, 0}); other != end; ++other) {
    if (other->second.kind == (kind == Kind::kLegacy ? Kind::kBlocking : Kind::kLegacy))
      join_all_of(other->second);
  }
}

void Order::forget_older_half(Lane& lane) {
  std::vector<uint64_t> times_ns;
  times_ns.reserve(lane.work.size());
  for (const auto& [site, work] : lane.work) times_ns.push_back(work.latest.start_ns);
  const auto middle = times_ns.begin() + std::ssize(times_ns) / 2;
  std::ranges::nth_element(times_ns, middle);
  lane.forgotten_until_ns = *middle;
  std::erase_if(lane.work,
                [&](const auto& entry) { return entry.second.latest.start_ns <= *middle; });
}

bool Order::has_forgotten() const {
  return forgot_events_ || std::ranges::any_of(lanes_, [](const auto& entry) {
           return entry.second.forgotten_until_ns != 0;
         });
}

void Order::add_work(uint64_t id, const Operation& operation) {
  Lane& lane = lanes_[id];
  lane.family = operation.family();
  lane.context = operation.queue ? operation.queue->context : 0;
  const Site site{operation.signature->index, operation.stack_id, operation.kernel_handle};
  if (lane.work.size() == kMostSites && !lane.work.contains(site)) forget_older_half(lane);
  Work& work = lane.work[site];
  if (work.count++ == 0) work.since_ns = operation.start_ns;
  work.latest = operation;
}

void Order::finish(uint64_t id, uint64_t time_ns) {
  const auto lane = lanes_.find(id);
  if (lane == lanes_.end()) return;
  std::erase_if(lane->second.work,
                [&](const auto& entry) { return covers(time_ns, entry.second.latest); });
  if (time_ns > lane->second.forgotten_until_ns) lane->second.forgotten_until_ns = 0;
  if (lane->second.work.empty()) lanes_.erase(lane);
}

// Returns whether the operation goes into a graph, and so does not run.
bool Order::follow_capture(const Operation& operation) {
  const Captures::key_type key = operation.queue->key();
  if (operation.has(Word::kBeginsCapture)) captures_.try_emplace(key, operation);
  // Waiting for a captured event is how another queue joins a capture.
  for (const uint64_t handle : operation.awaited_events) {
    const Event* awaited = event(operation, handle);
    if (awaited != nullptr && awaited->capture &&
        std::ranges::any_of(captures_,
                            [&](const auto& each) { return each.second.is(*awaited->capture); }))
      captures_.try_emplace(key, *awaited->capture);
  }
  const auto capture = captures_.find(key);
  if (capture == captures_.end()) return false;
  if (operation.signalled_event != 0)
    events_[{operation.family(), operation.signalled_event}] = {{}, capture->second};
  return true;
}

void Order::follow_user_event(const Operation& operation) {
  if (operation.has(Word::kUserEvent)) {
    add_work(++last_lane_, operation);
    events_[{operation.family(), operation.subject().number()}] = {
        {{last_lane_, UINT64_MAX}}, {}, last_lane_};
    return;
  }
  const api::Clause& completes = operation.clause(Word::kCompletes);
  const Event* user = event(operation, operation.number_of(completes.first()));
  if (user == nullptr || lanes_.erase(user->user_lane) == 0) return;
  if (operation.value_of(completes[Word::kWith]).signed_number() < 0)
    add_work(user->user_lane, operation);
}

void Order::enqueue(const Operation& operation) {
  const Queue& queue = *operation.queue;
  Timeline& timeline = timelines_[queue.key()];
  if (timeline.lane == 0) timeline = {queue.kind, ++last_lane_};
  for (const uint64_t handle : operation.awaited_events) {
    const Event* awaited = event(operation, handle);
    const auto lane = awaited == nullptr ? lanes_.end() : lanes_.find(awaited->user_lane);
    if (lane != lanes_.end() && !lane->second.work.begin()->second.first_held)
      lane->second.work.begin()->second.first_held = operation;
  }
  if (queue.kind != Kind::kOutOfOrder || operation.has(Word::kBarrier)) timeline.after = clock_;
  if (!operation.signature->is_work()) return;
  uint64_t lane = timeline.lane;
  if (queue.kind == Kind::kOutOfOrder) {
    std::erase_if(timeline.side_lanes, [&](uint64_t side) { return !lanes_.contains(side); });
    // With no lane to spare, only a wait for the whole queue finishes it.
    if (timeline.side_lanes.size() == kMostSideLanes) return add_work(lane, operation);
    lane = timeline.side_lanes.emplace_back(++last_lane_);
  }
  add_work(lane, operation);
  advance(clock_, lane, operation.start_ns);
}

// Forgets the events and queues that lead to no unfinished work.
void Order::prune() {
  const auto is_idle = [&](const Clock& clock) {
    return std::ranges::none_of(clock,
                                [&](const auto& entry) { return lanes_.contains(entry.first); });
  };
  std::erase_if(events_, [&](const auto& entry) {
    return is_idle(entry.second.clock) && (!entry.second.capture || captures_.empty());
  });
  if (events_.size() > kMostEvents) {
    events_.clear();
    forgot_events_ = true;
  }
  std::erase_if(timelines_, [&](const auto& entry) {
    const Timeline& timeline = entry.second;
    return is_idle(timeline.after) && !lanes_.contains(timeline.lane) &&
           timeline.side_lanes.empty();
  });
  prune_at_ = 2 * (events_.size() + timelines_.size()) + kMostSites;
}

void Order::apply(const Operation& operation, const Objects& objects) {
  if (operation.depth != 0) return;
  // A capture that was spoilt ends too, and the family takes the queue from a call that did not.
  if (operation.queue && operation.has(Word::kEndsCapture)) {
    if (const auto own = captures_.extract(operation.queue->key()))
      std::erase_if(captures_, [&](const auto& joined) { return joined.second.is(own.mapped()); });
    return;
  }
  if (operation.failed()) {
    if (failed_work_ && (operation.fault != nullptr || operation.status_has({Word::kFailedEvent})))
      failed_work_->was_reported = true;
    return;
  }
  if (operation.late_status != 0) {
    const Object* polled =
        operation.signature->is_work() ? nullptr : objects.named_by(operation, 0);
    if (!failed_work_)
      failed_work_ = {polled == nullptr ? operation : polled->created, operation.owner,
                      operation.late_status};
    // Another thread's kernel may have been the one. This thread's later ones cannot have been.
    if (!threads_that_saw_the_fault_.insert(operation.thread).second) return;
  }
  if (operation.has(Word::kUserEvent) || operation.has(Word::kCompletes))
    return follow_user_event(operation);
  if (!operation.signature->is_ordered && operation.completes == Completes::kNothing) return;
  // Under --sync, a kernel that kills the process does so before its launch has returned.
  if (!operation.succeeded() && operation.role() != Role::kLaunches) return;
  if (operation.queue && (!captures_.empty() || operation.has(Word::kBeginsCapture)) &&
      follow_capture(operation))
    return;

  fill_clock(operation, clock_);
  if (operation.queue && (operation.signature->is_work() || operation.has(Word::kEnqueues)))
    enqueue(operation);
  if (operation.signalled_event != 0) {
    Event& signalled = events_[{operation.family(), operation.signalled_event}];
    signalled.clock = clock_;
    signalled.capture.reset();
    signalled.user_lane = 0;
  }
  if (operation.completes != Completes::kNothing && operation.succeeded()) {
    for (const auto& [lane, time_ns] : clock_) finish(lane, time_ns);
  }
  if (events_.size() + timelines_.size() > prune_at_) prune();
}

std::vector<Work> Order::gather(
    const std::function<bool(uint64_t, const Lane&, const Work&)>& fits) const {
  std::map<Site, Work> by_site;
  for (const auto& [id, lane] : lanes_) {
    for (const auto& [site, work] : lane.work) {
      if (!fits(id, lane, work)) continue;
      const auto [known, is_new] = by_site.try_emplace(site, work);
      if (is_new) continue;
      known->second.count += work.count;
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

std::vector<Work> Order::awaited_by(const Operation& operation) const {
  Clock clock;
  fill_clock(operation, clock);
  return gather([&](uint64_t id, const Lane& /*lane*/, const Work& work) {
    const auto entry = std::ranges::find(clock, id, &Clock::value_type::first);
    return entry != clock.end() && work.since_ns <= entry->second;
  });
}

Suspects Order::suspects(api::Family family, uint64_t context) const {
  // A lane runs in order, so a record of CUPTI's speaks for all that came before; for its own
  // call, only if that launched a single kernel.
  std::map<std::pair<uint32_t, uint64_t>, std::pair<uint64_t, uint64_t>> proofs;
  const read::Process* process = nullptr;
  for (const auto& [id, lane] : lanes_) {
    for (const auto& [site, work] : lane.work) {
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
