#pragma once

#include "preload/hooks/uploads.h"

// What is recorded beyond a call's arguments: facts that the viewer could not get later.
namespace gputrace::preload {

// A binding's first call has hooks too, to record the version of its library.
inline bool needs_hooks(const Invocation& invocation, record::Word result) {
  const record::FunctionInfo& function = *invocation.call.function;
  const bool may_have_failed =
      function.status_from == record::StatusFrom::kResult
          ? static_cast<int32_t>(result) != 0
          : function.status_from == record::StatusFrom::kParameter && result == 0;
  return function.hook != record::Hook::kNone || function.launches || may_have_failed ||
         uploads::is_on.load(std::memory_order_relaxed) ||
         !invocation.binding->has_run_first_hooks.load(std::memory_order_relaxed);
}

// Runs after the entry is recorded and before the call, for functions that have a hook.
void prepare_call(Invocation& invocation);
// Runs before the return is recorded.
void note_outcome(const Invocation& invocation, int32_t status, format::Encoder& notes);
// Runs after it, for unrecorded calls too. Returns the result, wrapped if it is a function.
record::Word follow_lookups(const Invocation& invocation, record::Word result);

void forget_hooks();

// Only once the program has initialised CUDA. Later calls do nothing.
void start_cupti();

}  // namespace gputrace::preload
