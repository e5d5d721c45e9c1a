// The part of Hazards that holds one access against the earlier ones.

#include <algorithm>

#include "model/hazards/hazards.h"

namespace gputrace::model {
namespace {

using Kind = Hazard::Kind;
using Use = Access::Use;
using Fate = AccessTable::Fate;

// This bounds the viewer's memory.
constexpr size_t kMostHeld = 256;

bool is_of_former_tensor(const Access& access, const MemoryUse& memory) {
  return memory.former_release && access.command->call.start_ns < memory.buffer->made_by.start_ns;
}

Kind kind_of(const Access& earlier, const Access& later, const MemoryUse& memory) {
  const Use most = std::max(earlier.use, later.use);
  if (most >= Use::kAllocates) return most == Use::kFrees ? Kind::kFree : Kind::kAllocation;
  return is_of_former_tensor(earlier, memory) ? Kind::kReuse : Kind::kRace;
}

Conflict surest_between(const Access& one, const Access& other, const MemoryUse& memory) {
  if (one.is_certain && other.is_certain) return Conflict::kCertain;
  return one.is_certain || other.is_certain || memory.former_release ? Conflict::kLikely
                                                                     : Conflict::kPossible;
}

// After a gap, which device a default stream belongs to may be wrong.
bool may_be_ordered_by_default(const Command& one, const Command& other) {
  const auto is_bound = [](const Queue& queue) { return queue.kind >= Queue::Kind::kLegacy; };
  return one.queue.context != other.queue.context && is_bound(one.queue) && is_bound(other.queue) &&
         one.call.process->has_gaps();
}

}  // namespace

void Hazards::meet(Touch& touch, AccessTable& accesses, Capture* capture) {
  const Order& order = capture == nullptr ? order_ : capture->order;
  Access& later = touch.access;
  const MemoryUse& memory = *touch.memory;
  later.is_pinned = list_.is_fixed();
  const AccessTable::Span span = span_of(later, memory);
  if (later.place && accesses.repeat(span, later)) return;
  stored_count_ -= std::ssize(accesses);
  Conflict worst = Conflict::kNone;
  accesses.visit_near(span, later.use != Use::kReads, [&](Access& earlier) {
    if (earlier.place.lane != later.place.lane) {
      earlier.is_disturbed = true;
      if (worst >= surest_between(earlier, later, memory) && !later.is_pinned)
        return Fate::kLastOfItsKind;
      if (earlier.place.time_ns < since_ns_ || order.is_revealed(earlier.place))
        return Fate::kDropped;
      if (!later.place || !order.may_come_after(earlier.place)) {
        later.is_disturbed = true;
        worst = std::max(worst, judge(earlier, touch, worst, capture));
        return Fate::kKept;
      }
    }
    const bool is_spent = stands_for(later, earlier) || is_of_former_tensor(earlier, memory);
    return is_spent && !later.is_pinned ? Fate::kDropped : Fate::kKept;
  });
  if (later.place && !accesses.add(span, std::move(later), order)) has_forgotten_ = true;
  stored_count_ += std::ssize(accesses);
}

Conflict Hazards::judge(const Access& earlier, const Touch& later, Conflict to_beat,
                        Capture* capture) {
  MemoryUse& memory = *later.memory;
  const Kind kind = kind_of(earlier, later.access, memory);
  if (!list_.may_have(kind, earlier, later.access)) return Conflict::kNone;
  Conflict conflict = conflict_between(earlier, later.access, memory);
  if (conflict == Conflict::kPossible && !earlier.is_certain && !later.access.is_certain &&
      earlier.use != Use::kReads && later.access.use != Use::kReads)
    memory.is_in_parts = true;
  // Two tensors share memory by no design of the program's.
  if ((kind == Kind::kReuse && !(earlier.is_certain && later.access.is_certain)) ||
      list_.is_fixed())
    conflict = Conflict::kLikely;
  const uint64_t flag_ns =
      flags_ns_.back() < later.access.command->call.start_ns ? flags_ns_.back() : flags_ns_.front();
  if (earlier.place.time_ns < flag_ns) conflict = std::min(conflict, Conflict::kLikely);
  if ((conflict <= to_beat && !list_.is_fixed()) ||
      may_be_ordered_by_default(*earlier.command, *later.access.command))
    return Conflict::kNone;
  const bool is_held = earlier.command->hold != Order::Hold::kNone ||
                       later.access.command->hold != Order::Hold::kNone;
  std::vector<Hazard>* later_on = capture != nullptr ? &capture->hazards
                                  : is_held && !list_.is_fixed() && order_.is_still_held(UINT64_MAX)
                                      ? &held_
                                      : nullptr;
  if (later_on == nullptr) {
    report(kind, conflict, earlier, later);
  } else if (later_on->size() < kMostHeld) {
    later_on->push_back(describe(kind, conflict, earlier, later));
  }
  return conflict;
}

// The program may have waited for either before it let the other go.
void Hazards::release_held() {
  std::erase_if(held_, [&](Hazard& race) {
    if (order_.is_still_held(race.later.place.time_ns)) return false;
    if (!order_.is_revealed(race.earlier.place) && !order_.is_revealed(race.later.place) &&
        list_.is_new(race.kind, race.conflict, race.earlier, race.later))
      list_.add(std::move(race));
    return true;
  });
}

void Hazards::report(Kind kind, Conflict conflict, const Access& earlier, const Touch& later) {
  if (list_.is_new(kind, conflict, earlier, later.access))
    list_.add(describe(kind, conflict, earlier, later));
}

Hazard Hazards::describe(Kind kind, Conflict conflict, const Access& earlier,
                         const Touch& later) const {
  const MemoryUse& memory = *later.memory;
  Hazard hazard{.kind = kind,
                .conflict = conflict,
                .earlier = earlier,
                .later = later.access,
                .buffer = memory.buffer,
                .memory = later.memory};
  Box bytes = later.access.box;
  if (hazard.is_pair() && !earlier.box.covers(bytes)) {
    const uint64_t start =
        earlier.box.first_shared_byte(bytes).value_or(std::max(bytes.start, earlier.box.start));
    const bool is_solid = bytes.is_solid() && earlier.box.is_solid();
    const uint64_t end = std::max(std::min(bytes.end, earlier.box.end), start + 1);
    bytes = bytes.covers(earlier.box) ? earlier.box
            : is_solid                ? Box::span(start, end - start)
                                      : Box{start, end, 0, 0};
  }
  const uint64_t base = std::min(memory.box.start, bytes.start);
  bytes.start -= base;
  bytes.end -= base;
  if (!memory.is_image()) hazard.bytes = bytes;

  for (size_t side = 0; side < 2; ++side) {
    const Access& access = side == 0 ? earlier : later.access;
    if (!access.command) continue;
    const Queue& queue = access.command->queue;
    for (const read::Signature& signature : model_.process().signatures()) {
      const api::Type* type = signature.meaning.queue().type;
      const Object* made = type == nullptr || signature.family != queue.family
                               ? nullptr
                               : model_.objects().find(type, queue.handle);
      if (made != nullptr && made->created.start_ns <= access.command->call.start_ns)
        hazard.queues_made_by.at(side) = made->created;
    }
    const Object* handle = handle_of(access.command->call);
    hazard.is_on_unbound_handle.at(side) = handle != nullptr && handle->bound_ns == 0;
  }
  hazard.has_allocation_between = hazard.is_pair() && earlier.place.time_ns < last_allocation_ns_;
  if (kind == Kind::kReuse) hazard.related = memory.former_release;
  if (kind == Kind::kRace) find_missed_wait(hazard);
  return hazard;
}

void Hazards::find_missed_wait(Hazard& race) const {
  const Command& earlier = *race.earlier.command;
  // The one that was meant to come second may have been queued first.
  for (const Command* waiter : {race.later.command.get(), &earlier}) {
    const auto found = waits_.find(waiter->queue.handle);
    if (found == waits_.end() || found->second.call.start_ns > waiter->call.start_ns) continue;
    const auto& [wait, signalled_ns] = found->second;
    const Object* event =
        model_.objects().named_by(wait, wait.clause(Word::kAfter).first().position());
    if (event == nullptr || event->created.start_ns < since_ns_) continue;
    const bool is_for_earlier =
        waiter != &earlier && event->bound_ns != 0 && event->bound_queue == earlier.queue.handle;
    if (signalled_ns == 0 ||
        (is_for_earlier && event->bound_ns > std::max(wait.start_ns, earlier.call.start_ns))) {
      race.miss = Hazard::Miss::kNotYetSignalled;
    } else if (is_for_earlier && wait.start_ns > earlier.call.start_ns) {
      race.miss = Hazard::Miss::kSignalledTooSoon;
    } else {
      continue;
    }
    race.related = wait;
    return;
  }
}

}  // namespace gputrace::model
