// The part of Order that follows what the program can have learnt to have finished.

#include <algorithm>

#include "model/order.h"
#include "read/process.h"

namespace gputrace::model {
namespace {

using Reveals = Operation::Reveals;

// Zero is a context that is not known.
bool may_be_same(uint64_t context, uint64_t other) {
  return context == other || context == 0 || other == 0;
}

}  // namespace

void Order::reveal(const Operation& operation, Reveals reveals, uint64_t at_ns) {
  if (reveals == Reveals::kNothing) return;
  next_revelation_ns_ = std::min(next_revelation_ns_, at_ns);
  // The call that chose the context may be missing.
  if (reveals == Reveals::kContext && operation.process->has_gaps()) reveals = Reveals::kEverything;
  if (reveals <= Reveals::kItself) {
    const Event* asked = operation.queue || operation.awaited_events.empty()
                             ? nullptr
                             : event(operation, operation.awaited_events.front());
    const uint64_t own_lane = asked == nullptr ? place_.lane : asked->own_lane;
    for (const auto& [lane, time_ns] : clock_) {
      const bool is_left_out = reveals == Reveals::kWhatCameBefore && lane == own_lane;
      revelations_.push_back({at_ns, {lane, is_left_out ? time_ns - 1 : time_ns}});
    }
    return;
  }
  bool has_other_context = false;
  for (const auto& [id, lane] : lanes_) {
    // Only the program sets a user event.
    if (lane.hold == Hold::kUserEvent || lane.family != operation.family()) continue;
    const bool is_covered =
        reveals == Reveals::kEverything || may_be_same(lane.context, operation.owner.context);
    if (is_covered) revelations_.push_back({at_ns, {id, operation.start_ns}});
    has_other_context = has_other_context || !is_covered;
  }
  if (!has_other_context) return;
  // This context's work may have waited for another's.
  for (const auto& [key, timeline] : timelines_) {
    if (std::get<0>(key) != operation.family() ||
        !may_be_same(std::get<1>(key), operation.owner.context))
      continue;
    for (const auto& [id, time_ns] : timeline.after) {
      const auto lane = lanes_.find(id);
      if (lane != lanes_.end() && lane->second.context != operation.owner.context)
        revelations_.push_back({at_ns, {id, time_ns}});
    }
  }
}

void Order::reveal_until(uint64_t now_ns) {
  next_revelation_ns_ = UINT64_MAX;
  std::erase_if(revelations_, [&](const Revelation& each) {
    if (each.at_ns > now_ns) {
      next_revelation_ns_ = std::min(next_revelation_ns_, each.at_ns);
      return false;
    }
    if (const auto lane = lanes_.find(each.place.lane); lane != lanes_.end()) {
      lane->second.revealed_ns = std::max(lane->second.revealed_ns, each.place.time_ns);
      retire_if_idle(lane);
    }
    return true;
  });
}

bool Order::is_revealed(Place place) const {
  const auto lane = lanes_.find(place.lane);
  return lane == lanes_.end() || place.time_ns <= lane->second.revealed_ns;
}

bool Order::will_be_revealed(Place place) const {
  return is_revealed(place) || std::ranges::any_of(revelations_, [&](const Revelation& each) {
           return each.place.lane == place.lane && place.time_ns <= each.place.time_ns;
         });
}

}  // namespace gputrace::model
