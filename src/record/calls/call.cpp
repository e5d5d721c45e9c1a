#include "record/calls/call.h"

#include <algorithm>
#include <utility>

#include "record/calls/arguments.h"
#include "record/calls/kept_calls.h"
#include "record/process/clock.h"

namespace gputrace::record {
namespace {

[[gnu::noinline]] void close_unwound_call(ThreadLog& log) {
  const uint64_t number = log.open[--log.depth].number;
  const uint64_t elapsed = log.ticks_since_last(read_ticks());
  const bool written = !log.append(format::Tag::kUnwound,
                                   [&](format::Encoder& values) {
                                     values.number(log.next_call - 1 - number);
                                     values.number(elapsed);
                                   })
                            .empty();
  if (written) log.last_ticks += elapsed;
}

// A longjmp leaves no mark but this: a new call whose stack no longer holds the open one.
bool was_jumped_out_of(ThreadLog& log, const OpenCall& open, const Registers& caller) {
  if (open.is_from_cupti()) return !cupti_callbacks_on;
  const bool is_higher = open.caller_sp < caller.sp && log.own_stack.contains(open.caller_sp) &&
                         log.own_stack.contains(caller.sp);
  return is_higher || open.caller_sp == caller.sp ||
         log.stacks.skips(caller, open.caller_pc, open.caller_sp);
}

// A front library or another preload may hand the same call on through a second wrapper.
bool repeats(const ThreadLog& log, const OpenCall& open, const Call& call) {
  return symbol_of(*open.function) == symbol_of(*call.function) &&
         log.own_stack.contains(open.caller_sp) &&
         std::equal(call.arguments, call.arguments + call.function->parameter_count,
                    open.arguments);
}

[[gnu::noinline]] bool fits_under_open_calls(ThreadLog& log, const Call& call,
                                             const Registers& caller) {
  while (log.depth > 0 && was_jumped_out_of(log, log.open[log.depth - 1], caller))
    close_unwound_call(log);
  if (log.depth == ThreadLog::kDeepestNesting) {
    count_unrecorded_call();
    return false;
  }
  return log.depth == 0 || !repeats(log, log.open[log.depth - 1], call);
}

// The slow ways take their encoder by value, so that on the usual path it can stay in registers.
[[gnu::noinline]] format::Encoder with_other_arguments(format::Encoder values, Call& call,
                                                       const ThreadLog& log, size_t first) {
  KnownPages pages;
  MemoryGuard guard(live_stack(log), pages);
  ArgumentEncoder arguments(*call.function, call.arguments, guard, values);
  for (size_t index = first; index < call.function->parameter_count; ++index) {
    if (arguments.encode_before(index)) call.deferred |= uint64_t{1} << index;
  }
  return values;
}

void supply_null_outputs(Call& call) {
  const FunctionInfo& function = *call.function;
  call.spare_status = 0;
  call.spare_output = 0;
  if (function.status_from == StatusFrom::kParameter &&
      call.arguments[function.status_parameter] == 0) {
    call.arguments[function.status_parameter] = reinterpret_cast<uintptr_t>(&call.spare_status);
  }
  if (function.supplied_count != kNoParameter && call.arguments[function.supplied_count] == 0 &&
      call.arguments[function.supplied_array] != 0) {
    call.arguments[function.supplied_count] = reinterpret_cast<uintptr_t>(&call.spare_output);
  }
}

[[gnu::noinline]] int32_t indirect_status(const Call& call, Word result) {
  switch (call.function->status_from) {
    case StatusFrom::kNullResult:
      return result == 0 ? -1 : 0;
    case StatusFrom::kParameter: {
      // The library has just written there, or else the pointer is wild and was left alone.
      MemoryGuard guard(live_stack(*call.log), call.log->known_pages);
      return guard
          .read<int32_t>(static_cast<uintptr_t>(call.arguments[call.function->status_parameter]))
          .value_or(0);
    }
    default:
      return 0;
  }
}

// After a failure, outputs hold whatever was there before. Only a handle is worth having then,
// since the program may go on to use it.
[[gnu::noinline]] format::Encoder with_outputs(format::Encoder values, const Call& call,
                                               bool failed) {
  const FunctionInfo& function = *call.function;
  KnownPages fresh_pages;
  MemoryGuard guard(live_stack(*call.log), failed ? fresh_pages : call.log->known_pages);
  ArgumentEncoder arguments(function, call.arguments, guard, values);
  for (int index = 0; index < function.parameter_count; ++index) {
    const ParameterInfo& parameter = parameters_of(function)[static_cast<size_t>(index)];
    const bool is_new_handle = function.effect == Effect::kCreates && function.subject == index &&
                               parameter.form == Form::kOne;
    const bool is_output =
        parameter.read_after && index != function.status_parameter && (!failed || is_new_handle);
    const bool was_deferred = ((call.deferred >> index) & 1U) != 0;
    const bool is_supplied =
        call.arguments[index] == reinterpret_cast<uintptr_t>(&call.spare_output);
    if (!(is_output || was_deferred) || call.arguments[index] == 0 || is_supplied) continue;
    values.number(static_cast<uint64_t>(index));
    arguments.encode_pointee(static_cast<size_t>(index));
  }
  if (function.result != Element::kVoid && function.status_from != StatusFrom::kResult) {
    values.number(function.parameter_count);
    arguments.encode_word(function.result, call.arguments[function.parameter_count]);
  }
  return values;
}

[[gnu::noinline]] size_t gather_notes(ThreadLog& log, const AddNotes& add_notes, int32_t status) {
  format::Encoder notes(log.notes.data(), log.notes.data() + log.notes.size());
  add_notes(status, notes);
  return notes.full() ? 0 : notes.size();
}

[[gnu::noinline]] Word subject_of(const Call& call) {
  const FunctionInfo& function = *call.function;
  const Word word = call.arguments[function.subject];
  if (std::cmp_equal(function.subject, function.parameter_count)) return word;
  const ParameterInfo& parameter = parameters_of(function)[static_cast<size_t>(function.subject)];
  if (parameter.form == Form::kValue) return word;
  MemoryGuard guard(live_stack(*call.log), call.log->known_pages);
  const auto address = static_cast<uintptr_t>(word);
  const bool is_narrow = parameter.element == Element::kU32 || parameter.element == Element::kI32;
  return is_narrow ? guard.read<uint32_t>(address).value_or(0)
                   : guard.read<uintptr_t>(address).value_or(0);
}

[[gnu::noinline]] void keep_evidence(const Call& call, int32_t status, bool is_evidence,
                                     std::span<const uint8_t> returned) {
  const FunctionInfo& function = *call.function;
  if (call.depth != 0 || returned.empty()) return;
  const FinishedCall finished{function,       *call.log,        call.number,
                              call.site_hash, call.start_ticks, call.log->last_ticks,
                              entry_of(call), returned};
  if (open_channel != 0) keep_collective(finished);
  if (status != 0 || is_evidence) return keep_failure(finished, status);
  if (call.log->watch.wants(call.number, call.site_hash)) keep_success(finished);
  if (function.launches && captures != 0)
    keep_captured_launch(finished, kernel_among(function, call.arguments));
  if (function.transient_subject) return;
  if (function.effect == Effect::kCreates) keep_creation(finished, subject_of(call));
  if (function.effect == Effect::kReleases && call.ends_shelved_object) keep_release(finished);
  if (function.effect == Effect::kDescribes) keep_description(finished, subject_of(call));
}

}  // namespace

bool recover_from_jump(const Registers& caller) {
  ThreadLog* log = own_log;
  // What the lock guards may be half changed, and is best left alone.
  if (log == nullptr || log->epoch != trace_epoch() || TraceLock::is_wanted_by_this_thread())
    return false;
  if (caller.sp < tracer_frame || !log->own_stack.contains(caller.sp) ||
      !log->own_stack.contains(tracer_frame) || running_on_signal_stack()) {
    return false;
  }
  inside_tracer = false;
  const InsideTracer inside;
  log->start_afresh();
  return true;
}

[[gnu::flatten]] void begin_call(Call& call, uint32_t epoch, uint32_t signature,
                                 const Registers& caller) {
  const FunctionInfo& function = *call.function;
  ThreadLog* log = thread_log(epoch);
  if (log == nullptr) return count_unrecorded_call();
  const uint32_t stack = log->stacks.identify(caller, function);
  if (log->depth != 0 && !fits_under_open_calls(*log, call, caller)) return;

  const uint64_t elapsed = log->ticks_since_last(read_ticks());
  call.deferred = 0;
  const Bytes entry = log->append(format::Tag::kEntry, [&](format::Encoder& values) {
    values.number(signature);
    values.number(elapsed);
    values.number(log->depth == 0 ? 0 : log->next_call - log->open[log->depth - 1].number);
    if (stack != StackRecorder::kNotInDictionary) [[likely]] {
      values.number(stack);
    } else {
      values = log->stacks.with_unnamed_stack(values);
    }
    const size_t done = encode_by_shortcuts(function, call.arguments, *log, values);
    if (done != function.parameter_count) values = with_other_arguments(values, call, *log, done);
  });
  if (entry.empty()) return count_unrecorded_call();

  describe_call(call, *log, log->depth, caller, log->last_ticks + elapsed);
  call.site_hash = site_hash(
      signature, stack != StackRecorder::kNotInDictionary ? stack : log->stacks.last_hash());
  open_call(call, *log, entry);
  supply_null_outputs(call);

  // Counted before the call, since another thread may be given the same handle as soon as it is
  // free.
  if (counts_a_reference(function)) {
    call.ends_shelved_object = count_reference(
        function, subject_of(call), function.effect == Effect::kRetains ? 1 : -1, call.depth == 0);
  }
}

bool finish_entry(Call& call, ThreadLog& log, size_t bytes, size_t first_argument) {
  const KeepErrno keep_errno;
  const Bytes entry = log.chunks.space.append(format::Tag::kEntry, [&](format::Encoder& values) {
    values.skip(bytes);
    values = with_other_arguments(values, call, log, first_argument);
  });
  if (entry.empty()) return false;
  open_call(call, log, entry);
  return true;
}

[[gnu::flatten]] void end_call(Call& call, Word result, const AddNotes* add_notes) {
  const uint64_t now = read_ticks();
  // The library may have forked, or a coroutine moved to another thread.
  if (trace_epoch() != call.epoch || own_log != call.log) return;
  const FunctionInfo& function = *call.function;
  ThreadLog& log = *call.log;
  // Among coroutines, a call that was given up for unwound may return after all.
  if (log.depth > call.depth && log.open[call.depth].number == call.number) [[likely]] {
    while (log.depth > call.depth + 1) close_unwound_call(log);
    log.depth = call.depth;
  }
  call.arguments[function.parameter_count] = result;
  const int32_t status = function.status_from == StatusFrom::kResult
                             ? static_cast<int32_t>(result)
                             : indirect_status(call, result);

  const size_t notes_bytes = add_notes == nullptr ? 0 : gather_notes(log, *add_notes, status);

  const uint64_t elapsed = log.ticks_since_last(now);
  const std::span<const uint8_t> returned =
      log.append(format::Tag::kReturn, [&](format::Encoder& values) {
        values.number(log.next_call - 1 - call.number);
        values.number(elapsed);
        values.signed_number(status);
        if (function.has_outputs || call.deferred != 0 ||
            function.status_from != StatusFrom::kResult) {
          values = with_outputs(values, call, status != 0);
        }
        values.raw(log.notes.data(), notes_bytes);
      });
  returned.empty() ? count_unrecorded_call() : void(log.last_ticks += elapsed);

  const bool is_evidence = add_notes != nullptr && std::exchange(keeps_open_call, false);
  if (status != 0 || is_evidence || leaves_state(function) ||
      (function.launches && (captures != 0 || open_channel != 0)) ||
      log.watch.wants(call.number, call.site_hash)) {
    keep_evidence(call, status, is_evidence, returned);
    open_channel = 0;
  }
}

void unwind_call() {
  if (own_log != nullptr && own_log->epoch == trace_epoch() && own_log->depth > 0)
    close_unwound_call(*own_log);
}

const FunctionInfo* innermost_function() {
  return own_log == nullptr || own_log->depth == 0 ? nullptr
                                                   : own_log->open[own_log->depth - 1].function;
}

}  // namespace gputrace::record
