#include "model/hazards/hazards.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Kind = Hazard::Kind;
using Use = Access::Use;
using Reveals = Operation::Reveals;

// These bound the viewer's time and memory.
constexpr int64_t kMostStored = 250'000;
constexpr size_t kMostResults = 1024;
constexpr size_t kMostWaits = 65'536;
constexpr size_t kMostMappings = 64;
// A value or two that the host waits for is a look at the data, and no part of the work.
constexpr uint64_t kLargestPeek = 16;

// From when the threads that left no calls at all are known to have made none that is missing. The
// oldest chunks are overwritten first, so those were full before any that is left.
uint64_t whole_since(const read::Process& process) {
  if (!process.has_gaps()) return 0;
  // A command may still be held by something from before the gap.
  if (process.may_lack_any_call() ||
      std::ranges::any_of(process.signatures(), [](const read::Signature& each) {
        return each.has(Word::kUserEvent) || each.has(Word::kHeld) || each.has(Word::kAltersGraph);
      }))
    return UINT64_MAX;
  uint64_t oldest_full_ns = UINT64_MAX;
  uint32_t expected = 1;
  bool lacks_thread = false;
  for (const auto& [number, thread] : process.threads()) {
    lacks_thread = lacks_thread || thread.segments.empty() || number != expected;
    expected = number + 1;
    if (thread.segments.size() > 1)
      oldest_full_ns = std::min(oldest_full_ns, process.time_ns(thread.segments[1].ticks));
  }
  return lacks_thread ? oldest_full_ns : 0;
}

void note_part(MemoryUse& memory, const Access& access, bool is_waited_for) {
  const bool is_part = access.is_certain
                           ? !access.box.covers(memory.box) &&
                                 (!is_waited_for || access.box.size_bytes() > kLargestPeek)
                           : access.box.start != memory.box.start;
  if (is_part && !access.is_certain) memory.has_inner_pointers = true;
  if (memory.is_in_parts || !is_part) return;
  const Box part = access.is_certain ? access.box : Box::span(access.box.start, 1);
  if (memory.first_part.width == 0) memory.first_part = part;
  memory.is_in_parts = !part.first_shared_byte(memory.first_part);
}

}  // namespace

Hazards::Hazards(const Model& model, const read::Ending& ending)
    : model_(model),
      order_(model.order()),
      reader_(model),
      list_(model.process()),
      ending_ns_(ending.time_ns == 0 ? UINT64_MAX : ending.time_ns),
      has_bad_ending_(ending.is_bad()),
      since_ns_(list_.is_fixed() ? 0 : whole_since(model.process())),
      hidden_until_ns_(since_ns_) {}

void Hazards::forget_before(uint64_t time_ns) {
  if (list_.is_fixed()) return;
  since_ns_ = std::max(since_ns_, time_ns);
  hidden_until_ns_ = std::max(hidden_until_ns_, since_ns_);
  reader_.forget_arguments();
  list_.clear();
  results_.clear();
  upload_.reset();
  replays_.clear();
  captures_.clear();
  graphs_.clear();
}

void Hazards::apply(const Operation& operation) {
  if (operation.role() == Role::kWaits || operation.has(Word::kPolls))
    last_wait_ns_ = operation.start_ns;
  if (operation.role() == Role::kAsks || operation.role() == Role::kWaits || operation.is_sample)
    return;
  if (operation.depth != 0 || !operation.succeeded()) {
    if (operation.reveals == Reveals::kEverything ||
        (operation.signature->is_work() && !operation.succeeded()))
      hidden_until_ns_ = std::max(hidden_until_ns_, operation.start_ns);
    // A callback may make or set anything.
    if (operation.depth != 0 && operation.succeeded() && operation.family() == api::Family::kOpencl)
      reader_.read(operation);
    if (operation.has(Word::kEndsCapture) && operation.depth == 0) follow_graphs(operation);
    return;
  }
  reader_.read(operation);
  note_circumstances(operation);
  if (operation.start_ns < since_ns_) {
    if (operation.effect() == Effect::kSets) reader_.forget_arguments();
    return;
  }
  if (reader_.misread) note_misread(operation);
  if (concerns_graph(operation)) return follow_graphs(operation);
  if (operation.queue && !order_.captures().empty()) {
    if (const auto begin = order_.captures().find(operation.queue->key());
        begin != order_.captures().end()) {
      const auto capture = captures_.find({begin->second.thread, begin->second.number});
      if (capture != captures_.end()) take_captured(operation, capture->second);
      return;
    }
  }
  if (operation.has(Word::kReplays)) return replay(operation, place_of(operation));
  if (!held_.empty() && operation.has(Word::kCompletes)) return release_held();
  if (operation.queue && operation.awaited_events.size() == 1 && !operation.has(Word::kSignals))
    note_wait(operation);
  if (!reader_.touches.empty()) take_touches(operation);
}

void Hazards::note_circumstances(const Operation& operation) {
  if (reader_.hides == AccessReader::Hides::kNow)
    hidden_until_ns_ = std::max(hidden_until_ns_, operation.start_ns);
  if (reader_.hides == AccessReader::Hides::kFromNowOn) hidden_until_ns_ = UINT64_MAX;
  if (operation.size_bytes != 0 && !operation.has(Word::kPooled))
    last_allocation_ns_ = operation.start_ns;
  if (has_concurrency_ || !operation.queue || !operation.signature->is_work()) return;
  const Queue& queue = *operation.queue;
  if (!first_queue_) first_queue_ = queue;
  has_concurrency_ = queue.key() != first_queue_->key() ||
                     (queue.kind == Queue::Kind::kOutOfOrder && queue.is_known);
}

void Hazards::note_misread(const Operation& operation) {
  const auto [argument, parameter, bits, size_bytes] = *reader_.misread;
  Hazard hazard{.kind = Kind::kIntegerForFloat, .bits = bits};
  hazard.later.command = command_of(operation);
  hazard.later.element_bytes = size_bytes;
  hazard.later.argument = argument;
  hazard.later.parameter = parameter;
  if (list_.is_new(hazard.kind, hazard.conflict, {}, hazard.later)) list_.add(std::move(hazard));
}

void Hazards::note_wait(const Operation& wait) {
  const Object* event =
      model_.objects().named_by(wait, wait.clause(Word::kAfter).first().position());
  if (waits_.size() == kMostWaits) waits_.clear();
  if (event != nullptr) waits_[wait.queue->handle] = {wait, event->bound_ns};
}

const Object* Hazards::handle_of(const read::Call& call) const {
  const read::Signature& signature = *call.signature;
  return signature.role == Role::kLaunches && signature.kernel_parameter < 0 &&
                 !signature.meaning.queue() && signature.result_index() != 0
             ? model_.objects().named_by(call, 0)
             : nullptr;
}

Place Hazards::place_of(const Operation& operation) const {
  // A call that bound its handle to another queue may be among the missing ones.
  const Object* handle = since_ns_ == 0 ? nullptr : handle_of(operation);
  if (handle != nullptr && std::max(handle->bound_ns, handle->created.start_ns) < since_ns_ &&
      std::ranges::any_of(operation.process->signatures(), [&](const read::Signature& each) {
        return each.library == operation.signature->library && each.has(Word::kBinds);
      }))
    return {};
  return order_.hold() == Order::Hold::kUnseen ? Place{} : order_.place();
}

std::shared_ptr<const Command> Hazards::command_of(const Operation& operation) const {
  return std::make_shared<Command>(
      operation,
      operation.effect() == Effect::kSets ? model_.objects().kernel_symbol(operation)
                                          : operation.kernel,
      operation.queue.value_or(Queue{operation.family()}),
      order_.place() ? order_.hold() : Order::Hold::kNone, operation.is_made_to_block, std::nullopt,
      operation.signature->kernel_parameter < 0 ? nullptr : reader_.declarations);
}

void Hazards::take_touches(const Operation& operation) {
  const Place place = place_of(operation);
  // A free that is no command waits for nothing, unless it waits for everything.
  const bool is_checked = (place || (!operation.queue && operation.reveals == Reveals::kNothing)) &&
                          (list_.may_name(operation) || operation.has(Word::kMaps));
  for (Touch& touch : reader_.touches) {
    touch.access.is_first = touch.memory->is_fresh;
    if (!touch.access.is_certain && touch.access.use != Use::kReads)
      ++touch.memory->writing_launches;
    if (touch.access.use != Use::kReads && touch.access.use != Use::kAllocates && !list_.is_fixed())
      touch.memory->is_blank = false;
    touch.memory->is_fresh = touch.access.use == Use::kAllocates;
    note_part(*touch.memory, touch.access, operation.reveals == Reveals::kItself);
  }
  if (!is_checked) return;

  if (!replays_.empty()) enter_replays_beside(place);
  const std::shared_ptr<const Command> command = command_of(operation);
  for (Touch& touch : reader_.touches) {
    touch.access.command = command;
    touch.access.place = place;
    look_at(operation, touch);
    meet(touch, touch.memory->accesses);
  }
  if (stored_count_ < kMostStored) return;
  stored_count_ = static_cast<int64_t>(reader_.sweep(&order_));
  if (stored_count_ < kMostStored / 2) return;
  stored_count_ = static_cast<int64_t>(reader_.sweep(nullptr));
  has_forgotten_ = true;
}

// For all that is no race.
void Hazards::look_at(const Operation& operation, const Touch& touch) {
  MemoryUse& memory = *touch.memory;
  const Access& access = touch.access;
  const bool is_held = access.command->hold != Order::Hold::kNone;
  if (list_.is_fixed() ? memory.buffer.has_value()
                       : memory.is_blank && access.use == Use::kReads && !is_held &&
                             memory.buffer->made_by.start_ns > hidden_until_ns_)
    report(Kind::kNeverWritten, Conflict::kLikely, {}, touch);
  if (operation.mapping > Operation::Mapping::kToRead && memory.mappings.size() < kMostMappings) {
    const Range& range = operation.ranges.front();
    memory.mappings.push_back(
        {range.is_at_pointer() ? range.base : operation["result"].bits, access});
  }
  if (!memory.mappings.empty() && operation.role() == Role::kLaunches && !is_held) {
    for (const MemoryUse::Mapping& mapping : memory.mappings) {
      const Conflict conflict = conflict_between(mapping.access, access, memory);
      if (mapping.access.place.time_ns >= since_ns_ &&
          mapping.access.command->hold == Order::Hold::kNone &&
          (conflict != Conflict::kNone || list_.is_fixed()))
        report(Kind::kStillMapped, conflict, mapping.access, touch);
    }
  }
  if (operation.reveals >= Reveals::kItself ||
      operation.completes != Operation::Completes::kNothing)
    return;
  const bool is_hosts =
      memory.is_on_host ||
      (!memory.buffer && std::ranges::any_of(operation.ranges, [&](const Range& each) {
        return each.side != Range::Side::kDevice && each.memory->position() == access.argument;
      }));
  const bool is_result = operation.mapping != Operation::Mapping::kNone
                             ? operation.mapping != Operation::Mapping::kToOverwrite
                             : is_hosts && !operation.has(Word::kUnmaps) &&
                                   !operation.has(Word::kFills) &&
                                   (access.use == Use::kWrites || access.use == Use::kMayWrite);
  if (is_result) note_result(touch);
  const bool may_be_flag = !access.is_certain || access.box.size_bytes() <= kLargestPeek;
  if (is_hosts && access.use != Use::kReads && may_be_flag && operation.start_ns > flags_ns_.back())
    flags_ns_ = {flags_ns_.back(), operation.start_ns};
  if (has_bad_ending_ && is_hosts && operation.role() == Role::kCopies &&
      access.use == Use::kReads && operation.start_ns < ending_ns_)
    upload_ = touch;
}

void Hazards::note_result(const Touch& touch) {
  const read::Call& call = touch.access.command->call;
  if (call.start_ns > ending_ns_) return;
  if (results_.size() == kMostResults) results_.clear();
  Result& result = results_[{call.signature->index, call.stack_id}];
  const Place before = result.touch.access.place;
  if (before && before.time_ns < last_wait_ns_ && order_.is_revealed(before))
    result.is_usually_waited_for = true;
  result.touch = touch;
}

void Hazards::note_unwaited_results() {
  for (const auto& [site, result] : results_) {
    const Access& access = result.touch.access;
    if (order_.will_be_revealed(access.place) ||
        !list_.is_new(Kind::kNeverWaitedFor, Conflict::kLikely, {}, access))
      continue;
    Hazard hazard = describe(Kind::kNeverWaitedFor, Conflict::kLikely, {}, result.touch);
    hazard.is_usually_waited_for = result.is_usually_waited_for;
    list_.add(std::move(hazard));
  }
  results_.clear();
}

void Hazards::finish() {
  note_unwaited_results();
  if (upload_) report(Kind::kUpload, Conflict::kPossible, {}, *upload_);
  found_ = list_.take();
  std::erase_if(found_, [&](const auto& each) {
    return reader_.is_spurious(each->earlier) || reader_.is_spurious(each->later);
  });
}

}  // namespace gputrace::model
