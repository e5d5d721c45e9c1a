#pragma once

#include "record/calls/arguments.h"
#include "record/calls/call.h"
#include "record/process/clock.h"

// begin_call and end_call for the usual case: an outermost call with a known stack, room in the
// chunk, and a success. They record the same values, and leave errno alone. When one returns false
// it has recorded nothing, and the general function does the work.
namespace gputrace::record {

inline constexpr size_t kMostQuickParameters = 20;
inline constexpr ptrdiff_t kQuickRecordRoom =
    format::kRecordHeaderBytes + (4 + kMostQuickParameters) * format::kMostSmallValueBytes;

inline bool may_begin_quickly(const FunctionInfo& function) {
  const bool supplies_an_output =
      function.status_from == StatusFrom::kParameter || function.supplied_count != kNoParameter;
  return function.parameter_count <= kMostQuickParameters && !supplies_an_output &&
         !counts_a_reference(function);
}

inline bool may_end_quickly(const FunctionInfo& function) {
  return function.status_from == StatusFrom::kResult && !function.has_outputs &&
         !leaves_state(function);
}

[[gnu::always_inline]] inline bool begin_call_quickly(Call& call, ThreadLog& log,
                                                      uint32_t signature, const Registers& caller) {
  if (log.depth != 0 || log.chunks.space.end - log.chunks.space.next < kQuickRecordRoom)
      [[unlikely]]
    return false;
  const uint32_t stack = log.stacks.recognise(caller);
  if (stack == StackRecorder::kNotInDictionary) [[unlikely]]
    return false;
  call.site_hash = site_hash(signature, stack);
  call.deferred = 0;
  const uint64_t elapsed = log.ticks_since_last(read_ticks());
  describe_call(call, log, 0, caller, log.last_ticks + elapsed);

  auto values =
      format::start_record<format::UncheckedEncoder>(log.chunks.space.next, log.chunks.space.end);
  values.number(signature);
  values.erratic_number(elapsed);
  values.number(0);
  values.number(stack);
  const FunctionInfo& function = *call.function;
  const size_t done = encode_by_shortcuts(function, call.arguments, log, values);
  if (done != function.parameter_count) return finish_entry(call, log, values.size(), done);
  log.chunks.space.next = format::publish(format::Tag::kEntry, values);
  open_call(call, log, {values.begin(), values.size()});
  return true;
}

// For a call that has succeeded.
[[gnu::always_inline]] inline bool end_call_quickly(const Call& call, ThreadLog& log) {
  if (trace_epoch() != call.epoch || log.depth != call.depth + 1 ||
      log.next_call != call.number + 1 || call.deferred != 0 ||
      log.watch.wants(call.number, call.site_hash) ||
      log.chunks.space.end - log.chunks.space.next < kQuickRecordRoom) [[unlikely]] {
    return false;
  }
  const uint64_t elapsed = log.ticks_since_last(read_ticks());
  log.last_ticks += elapsed;
  auto values =
      format::start_record<format::UncheckedEncoder>(log.chunks.space.next, log.chunks.space.end);
  values.number(0);
  values.erratic_number(elapsed);
  values.number(0);
  log.chunks.space.next = format::publish(format::Tag::kReturn, values);
  --log.depth;
  return true;
}

// A whole call that succeeded in no time, and whose arguments are all plain numbers.
[[gnu::always_inline]] inline bool record_without_stack(ThreadLog& log, uint32_t signature,
                                                        std::span<const Word> arguments) {
  if (log.depth != 0 || log.chunks.space.end - log.chunks.space.next < kQuickRecordRoom)
    return false;
  const uint64_t elapsed = log.ticks_since_last(read_ticks());
  auto entry =
      format::start_record<format::UncheckedEncoder>(log.chunks.space.next, log.chunks.space.end);
  entry.number(signature);
  entry.erratic_number(elapsed);
  entry.number(0);
  entry.marked(format::kList, 0);
  for (const Word argument : arguments) entry.number(argument);
  log.chunks.space.next = format::publish(format::Tag::kEntry, entry);
  auto end =
      format::start_record<format::UncheckedEncoder>(log.chunks.space.next, log.chunks.space.end);
  for (int field = 0; field < 3; ++field) end.number(0);  // Which call, how long, and the status.
  log.chunks.space.next = format::publish(format::Tag::kReturn, end);
  log.last_ticks += elapsed;
  ++log.next_call;
  ++log.chunks.call_count;
  return true;
}

}  // namespace gputrace::record
