#include "model/order.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Completes = Operation::Completes;
using Kind = Queue::Kind;
using Reveals = Operation::Reveals;

// These bound the viewer's time and memory.
constexpr size_t kMostSites = 4096;
constexpr size_t kFewestMerged = 256;
constexpr size_t kMostSideLanes = 64;
constexpr size_t kSpillLanes = 31;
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

template <class Clock>
uint64_t time_on(const Clock& clock, uint64_t lane) {
  const auto entry = std::ranges::lower_bound(clock, lane, {}, &Clock::value_type::first);
  return entry == clock.end() || entry->first != lane ? 0 : entry->second;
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
    join(timeline.awaited);
    advance(clock, timeline.lane, operation.start_ns);
    for (const uint64_t lane : timeline.side_lanes) advance(clock, lane, operation.start_ns);
    for (const uint64_t lane : timeline.spill_lanes) {
      if (lanes_.contains(lane)) advance(clock, lane, operation.start_ns);
    }
  };
  for (const uint64_t handle : operation.awaited_events) {
    if (const Event* awaited = event(operation, handle)) join(awaited->clock);
  }
  if (!operation.queue) return;
  const auto [family, context, handle, kind, is_known] = *operation.queue;
  const auto own = timelines_.find(operation.queue->key());
  if (own != timelines_.end()) {
    const bool follows_all = operation.awaited_events.empty() &&
                             (operation.role() == Role::kWaits || operation.has(Word::kMarker) ||
                              operation.has(Word::kBarrier));
    kind != Kind::kOutOfOrder || follows_all ? join_all_of(own->second) : join(own->second.after);
  }
  if (kind != Kind::kLegacy && kind != Kind::kBlocking) return;
  const auto end =
      timelines_.upper_bound({family, context, kind == Kind::kLegacy ? UINT64_MAX : 0});
  for (auto other = timelines_.lower_bound({family, context, 0}); other != end; ++other) {
    // Its own last command came after all that the other had by then.
    const bool is_news = own == timelines_.end() || own->second.kind != kind ||
                         other->second.last_ns >= own->second.first_ns;
    if (is_news && other->second.kind == (kind == Kind::kLegacy ? Kind::kBlocking : Kind::kLegacy))
      join_all_of(other->second);
  }
}

void Order::merge_by_site(Lane& lane) {
  std::vector<std::pair<Site, size_t>> sites;
  sites.reserve(lane.work.size());
  for (const Work& work : lane.work) sites.emplace_back(site_of(work.latest), sites.size());
  std::ranges::sort(sites);
  for (size_t index = 1; index < sites.size(); ++index) {
    if (sites[index].first != sites[index - 1].first) continue;
    Work& earlier = lane.work[sites[index - 1].second];
    Work& later = lane.work[sites[index].second];
    later.count += std::exchange(earlier.count, 0);
    later.since_ns = earlier.since_ns;
  }
  std::erase_if(lane.work, [](const Work& work) { return work.count == 0; });
  if (lane.work.size() > kMostSites) {
    const auto first_kept = lane.work.end() - kMostSites;
    lane.forgotten_until_ns = std::prev(first_kept)->latest.start_ns;
    lane.work.erase(lane.work.begin(), first_kept);
  }
  lane.merge_at = 2 * lane.work.size();
}

bool Order::has_forgotten() const {
  return forgot_events_ || std::ranges::any_of(lanes_, [](const auto& entry) {
           return entry.second.forgotten_until_ns != 0;
         });
}

Order::Lane& Order::extend(uint64_t id, const Operation& operation) {
  const auto [entry, is_new] = lanes_.try_emplace(id);
  Lane& lane = entry->second;
  if (is_new) lane.revealed_ns = lane.finished_ns = operation.start_ns - 1;
  lane.family = operation.family();
  lane.context = operation.queue ? operation.queue->context : 0;
  lane.last_ns = std::max(lane.last_ns, operation.start_ns);
  return lane;
}

void Order::add_work(uint64_t id, const Operation& operation) {
  Lane& lane = extend(id, operation);
  if (lane.work.capacity() == 0) lane.work.swap(spare_work_);
  if (!lane.work.empty() && site_of(lane.work.back().latest) == site_of(operation)) {
    ++lane.work.back().count;
    lane.work.back().latest = operation;
    return;
  }
  if (lane.work.size() >= lane.merge_at + kFewestMerged) merge_by_site(lane);
  lane.work.emplace_back(operation, 1, operation.start_ns);
}

void Order::finish(uint64_t id, uint64_t time_ns) {
  const auto lane = lanes_.find(id);
  if (lane == lanes_.end()) return;
  std::vector<Work>& work = lane->second.work;
  const auto later =
      std::ranges::find_if(work, [&](const Work& each) { return each.latest.start_ns > time_ns; });
  work.erase(std::remove_if(work.begin(), later,
                            [&](const Work& each) { return covers(time_ns, each.latest); }),
             later);
  lane->second.finished_ns = std::max(lane->second.finished_ns, time_ns);
  if (time_ns > lane->second.forgotten_until_ns) lane->second.forgotten_until_ns = 0;
  retire_if_idle(lane);
}

void Order::retire_if_idle(std::map<uint64_t, Lane>::iterator lane) {
  if (!lane->second.work.empty() || lane->second.revealed_ns < lane->second.last_ns) return;
  if (lane->second.work.capacity() != 0) spare_work_.swap(lane->second.work);
  lanes_.erase(lane);
}

bool Order::comes_after(Place earlier) const {
  return earlier.time_ns <= time_on(clock_, earlier.lane);
}

bool Order::may_come_after(Place earlier) const {
  return comes_after(earlier) || is_revealed(earlier);
}

bool Order::is_finished(Place place) const {
  const auto lane = lanes_.find(place.lane);
  return lane == lanes_.end() || place.time_ns <= lane->second.finished_ns;
}

bool Order::comes_after_all() const {
  return std::ranges::all_of(lanes_, [&](const auto& entry) {
    return entry.second.last_ns <= std::max(entry.second.revealed_ns, time_on(clock_, entry.first));
  });
}

bool Order::is_still_held(uint64_t time_ns) const {
  return std::ranges::any_of(held_since_ns_,
                             [&](const auto& entry) { return entry.second <= time_ns; });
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
  doubts_graphs_ = doubts_graphs_ || operation.is_held || operation.has(Word::kNotifies);
  if (operation.signalled_event != 0)
    events_[{operation.family(), operation.signalled_event}] = {{}, capture->second};
  return true;
}

void Order::follow_user_event(const Operation& operation) {
  if (operation.has(Word::kUserEvent)) {
    add_work(++last_lane_, operation);
    lanes_[last_lane_].hold = Hold::kUserEvent;
    has_holds_ = true;

    events_[{operation.family(), operation.subject().number()}] = {
        {{last_lane_, UINT64_MAX}}, {}, last_lane_};
    return;
  }
  const api::Clause& completes = operation.clause(Word::kCompletes);
  const Event* user = event(operation, operation.number_of(completes.first()));
  if (user == nullptr || lanes_.erase(user->user_lane) == 0) return;
  held_since_ns_.erase(user->user_lane);
  if (operation.value_of(completes[Word::kWith]).signed_number() >= 0) return;
  // What waits for it never runs, and nor may anything else in those queues.
  reveal(operation, Reveals::kEverything, operation.start_ns);
  reveal_until(operation.start_ns);
  add_work(user->user_lane, operation);
  lanes_[user->user_lane].hold = Hold::kUnseen;
}

// Out of order, a command goes on from one that it follows, or else starts a lane. Zero if there is
// none to spare.
uint64_t Order::side_lane(Timeline& timeline) {
  std::vector<uint64_t>& sides = timeline.side_lanes;
  std::erase_if(sides, [&](uint64_t side) { return !lanes_.contains(side); });
  for (const auto& [id, time_ns] : clock_) {
    if (std::ranges::binary_search(sides, id) && lanes_.at(id).last_ns <= time_ns) return id;
  }
  if (sides.size() == kMostSideLanes) {
    // Under --sync, finished work is never revealed.
    const auto idle =
        std::ranges::find_if(sides, [&](uint64_t side) { return lanes_.at(side).work.empty(); });
    if (idle == sides.end()) return 0;
    lanes_.erase(*idle);
    sides.erase(idle);
  }
  return sides.emplace_back(++last_lane_);
}

void Order::enqueue(const Operation& operation) {
  const Queue& queue = *operation.queue;
  Timeline& timeline = timelines_[queue.key()];
  if (timeline.lane == 0) timeline = {queue.kind, ++last_lane_};
  timeline.first_ns = operation.start_ns;
  timeline.last_ns = std::max(operation.start_ns, operation.end_ns);
  // A new queue has the handle of an old one, and other queues no longer follow the old one's work.
  if (std::exchange(timeline.kind, queue.kind) != queue.kind)
    reveal(operation, Reveals::kWhatCameBefore, operation.start_ns);
  for (const uint64_t handle : operation.awaited_events) {
    const Event* awaited = event(operation, handle);
    if (awaited != nullptr) note_dependency(operation, *awaited, timeline);
    const auto lane = awaited == nullptr ? lanes_.end() : lanes_.find(awaited->user_lane);
    if (lane == lanes_.end()) continue;
    if (lane->second.hold == Hold::kUserEvent)
      held_since_ns_.try_emplace(lane->first, operation.start_ns);
    if (!lane->second.work.empty() && !lane->second.work.front().first_held)
      lane->second.work.front().first_held = operation;
  }
  const auto stand_in = [&](uint64_t& lane) -> Lane& {
    if (lane == 0) lane = ++last_lane_;
    advance(clock_, lane, operation.start_ns);
    return extend(lane, operation);
  };
  if (operation.is_held || (doubts_graphs_ && operation.has(Word::kReplays))) {
    stand_in(timeline.held_lane).hold = Hold::kUnseen;
    has_holds_ = true;
    if (operation.has(Word::kHeld) && !operation.signature->is_work())
      add_work(timeline.held_lane, operation);
  }
  if (queue.kind != Kind::kOutOfOrder || operation.has(Word::kBarrier)) timeline.after = clock_;
  if (queue.kind == Kind::kOutOfOrder) {
    std::erase_if(timeline.awaited,
                  [&](const auto& entry) { return !lanes_.contains(entry.first); });
    for (const auto& [lane, time_ns] : clock_) advance(timeline.awaited, lane, time_ns);
  }
  const bool is_work = operation.signature->is_work();
  // Memory can be allocated and freed in a queue's order.
  if (!is_work && !operation.has(Word::kReleases) && !operation.has(Word::kPooled)) return;
  uint64_t lane = queue.kind == Kind::kOutOfOrder ? side_lane(timeline) : timeline.lane;
  // With no lane to spare, only a wait for the whole queue finishes it.
  if (is_work) add_work(lane == 0 ? timeline.lane : lane, operation);
  if (lane == 0) {
    if (timeline.spill_lanes.size() < kSpillLanes) timeline.spill_lanes.push_back(++last_lane_);
    lane = timeline.spill_lanes[timeline.spill_count++ % kSpillLanes];
  }
  stand_in(lane);
  own_place_ = {lane, operation.start_ns};
  if (queue.is_known) place_ = own_place_;
}

// Forgets the events and queues that lead to no unfinished work.
void Order::prune() {
  if (lanes_.size() > kMostSites)
    std::erase_if(lanes_, [](const auto& entry) {
      return entry.second.work.empty() && entry.second.hold == Hold::kNone;
    });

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
    for (auto& [id, lane] : lanes_) lane.revealed_ns = lane.last_ns;
  }
  std::erase_if(timelines_, [&](const auto& entry) {
    const Timeline& timeline = entry.second;
    return is_idle(timeline.after) && is_idle(timeline.awaited) &&
           !lanes_.contains(timeline.lane) && timeline.side_lanes.empty();
  });
  prune_at_ = 2 * (events_.size() + timelines_.size()) + kMostSites;
}

void Order::apply(const Operation& operation, const Objects& objects) {
  place_ = own_place_ = {};
  if (operation.start_ns >= next_revelation_ns_) reveal_until(operation.start_ns);
  if (operation.has(Word::kAltersGraph)) doubts_graphs_ = true;
  // Nothing is known of how far such a wait came.
  if (operation.reveals != Reveals::kNothing && !operation.succeeded() &&
      !operation.status_has({Word::kPending}) && operation.role() != Role::kAsks)
    reveal(operation, Reveals::kEverything, operation.start_ns);
  if (operation.depth != 0) {
    if (operation.reveals < Reveals::kItself || !operation.succeeded()) return;
    fill_clock(operation, clock_);
    return reveal(operation, operation.reveals, operation.end_ns);
  }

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
  if (!operation.signature->is_ordered && operation.reveals == Reveals::kNothing) return;
  // Under --sync, a kernel that kills the process does so before its launch has returned.
  if (!operation.succeeded() && operation.role() != Role::kLaunches) return;
  if (operation.queue && captured_ == Captured::kDoesNotRun &&
      (!captures_.empty() || operation.has(Word::kBeginsCapture)) && follow_capture(operation))
    return;
  run(operation);
  if (events_.size() + timelines_.size() > prune_at_) prune();
}

void Order::run(const Operation& operation) {
  fill_clock(operation, clock_);
  const bool is_command =
      operation.queue && (operation.signature->is_work() || operation.has(Word::kEnqueues));
  if (is_command) enqueue(operation);
  if (operation.signalled_event != 0) {
    Event& signalled = events_[{operation.family(), operation.signalled_event}];
    signalled.clock = clock_;
    signalled.capture.reset();
    signalled.user_lane = 0;
    signalled.own_lane = place_.lane;
    signalled.source.reset();
    if (operation.queue) signalled.source = {std::nullopt, operation, *operation.queue};
  }
  hold_ = Hold::kNone;
  for (size_t index = 0; has_holds_ && place_ && index < clock_.size(); ++index) {
    const auto lane = lanes_.find(clock_[index].first);
    if (lane != lanes_.end() && lane->second.revealed_ns < clock_[index].second)
      hold_ = std::max(hold_, lane->second.hold);
  }
  // A queue that is not known may be any other, or be ordered with any.
  const bool may_order_all = (operation.queue && !operation.queue->is_known) ||
                             (doubts_graphs_ && operation.has(Word::kReplays));
  const Reveals reveals = may_order_all ? Reveals::kEverything : operation.reveals;
  if (captured_ == Captured::kRuns) return;
  reveal(operation, reveals,
         operation.has(Word::kNotifies) ? operation.start_ns : operation.end_ns);
  if (reveals >= Reveals::kContext) place_ = {};
  if (operation.completes == Completes::kNothing || !operation.succeeded()) return;
  for (const auto& [lane, time_ns] : clock_) finish(lane, time_ns);
  for (auto next = lanes_.begin();
       operation.completes == Completes::kContext && next != lanes_.end();) {
    const auto& [id, lane] = *next++;
    if (lane.family == operation.family() && lane.context == operation.owner.context)
      finish(id, operation.start_ns);
  }
}

std::vector<Work> Order::awaited_by(const Operation& operation) const {
  Clock clock;
  fill_clock(operation, clock);
  return gather([&](uint64_t id, const Lane& lane, const Work& work) {
    return work.since_ns <= time_on(clock, id) ||
           (operation.completes == Completes::kContext && lane.family == operation.family() &&
            lane.context == operation.owner.context);
  });
}

}  // namespace gputrace::model
