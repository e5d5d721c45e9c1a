#include "preload/forward.h"

#include <unwind.h>

#include "preload/deep/deep.h"
#include "preload/deep/host_watch.h"
#include "preload/facts/environment_facts.h"
#include "preload/hooks/hooks.h"
#include "preload/python/stacks.h"
#include "preload/session.h"
#include "record/calls/quick_call.h"
#include "record/store/dictionary.h"
#include "record/store/module_facts.h"

extern "C" {
[[gnu::used]] constinit thread_local uintptr_t gputrace_pending_bindings = 0;
}

namespace gputrace::preload {
namespace {

using namespace record;

// Zero if the trace has no room for it.
[[gnu::noinline]] uint32_t add_signature(Binding& binding, uint32_t epoch) {
  static constinit uint32_t last_id = 0;
  record_modules();
  record_changed_environment(*binding.function);
  const TraceLock lock;
  const bool stored = lock && add_to_dictionary(lock, format::Tag::kSignature, Need::kEssential,
                                                [&](format::Encoder& values) {
                                                  values.number(last_id + 1);
                                                  values.text(library_of(*binding.function));
                                                  values.number(binding.release);
                                                  values.number(binding.module);
                                                  values.text(line_of(*binding.function));
                                                });
  if (!stored) {
    count_unrecorded_call();
    return 0;
  }
  if (deep::is_on || uploads::is_on) binding.begins_quickly = binding.ends_quickly = false;
  binding.has_run_first_hooks = false;
  binding.epoch_and_signature = uint64_t{epoch} << 32U | ++last_id;
  return last_id;
}

[[gnu::always_inline]] inline void record_entry(Call& call, Binding& binding,
                                                const Registers& caller) {
  uint32_t epoch = trace_epoch();
  if (epoch == 0) [[unlikely]] {
    epoch = ensure_trace();
    if (epoch == 0) return;
  }
  const uint64_t known = binding.epoch_and_signature.load(std::memory_order_acquire);
  const uint32_t signature =
      known >> 32U == epoch ? static_cast<uint32_t>(known) : add_signature(binding, epoch);
  if (signature != 0) begin_call(call, epoch, signature, caller);
}

[[gnu::noinline]] Word leave_with_hooks(Invocation& invocation, Word result) {
  Call& call = invocation.call;
  if (call.log != nullptr) {
    const auto add_notes = [&](int32_t status, format::Encoder& notes) {
      if (status != 0) python::note_failure(call, notes);
      note_outcome(invocation, status, notes);
    };
    const AddNotes reference(add_notes);
    end_call(call, result, &reference);
  }
  return follow_lookups(invocation, result);
}

[[gnu::noinline]] uintptr_t enter_generally(Invocation& invocation, const Registers& caller,
                                            size_t number) {
  const KeepErrno keep_errno;
  Binding& binding = binding_for(number, caller.pc);
  invocation.binding = &binding;
  invocation.call.function = binding.function;
  invocation.call.log = nullptr;
  if (binding.function->recorded && (!inside_tracer || recover_from_jump(caller))) {
    const InsideTracer inside;
    if (deep::is_on.load(std::memory_order_relaxed))
      deep::before_call(*binding.function, invocation.call.arguments);
    record_entry(invocation.call, binding, caller);
    if (uploads::is_on.load(std::memory_order_relaxed)) uploads::before_call(invocation.call);
  }
  if (binding.function->hook != Hook::kNone && !inside_tracer) {
    const InsideTracer inside;
    prepare_call(invocation);
  }
  if (!deep::is_on.load(std::memory_order_relaxed) || inside_tracer) return binding.real;
  const InsideTracer inside;
  return deep::intercept(invocation);
}

[[gnu::noinline]] Word leave_generally(Invocation& invocation, Word result) {
  if (inside_tracer) return result;
  const KeepErrno keep_errno;
  const InsideTracer inside;
  if (needs_hooks(invocation, result)) {
    result = leave_with_hooks(invocation, result);
  } else if (invocation.call.log != nullptr) {
    end_call(invocation.call, result, nullptr);
  }
  if (deep::is_on.load(std::memory_order_relaxed)) deep::after_call(invocation, result);
  return result;
}

}  // namespace

uintptr_t enter(Invocation& invocation, const Registers& caller) {
  const uintptr_t pending = gputrace_pending_bindings;
  gputrace_pending_bindings = pending >> 16U;
  const size_t number = pending & 0xffffU;

  const Binding* binding = known_binding(number);
  ThreadLog* log = own_log;
  if (binding != nullptr && binding->begins_quickly && log != nullptr && !inside_tracer)
      [[likely]] {
    const InsideTracer inside;
    const uint64_t known = binding->epoch_and_signature.load(std::memory_order_acquire);
    invocation.binding = binding;
    invocation.call.function = binding->function;
    if (known >> 32U == log->epoch && log->epoch == trace_epoch() &&
        begin_call_quickly(invocation.call, *log, static_cast<uint32_t>(known), caller))
        [[likely]] {
      return binding->real;
    }
  }
  return enter_generally(invocation, caller, number);
}

void enter_unwrapped(Invocation& invocation, Binding& binding, const Registers& caller) {
  Call& call = invocation.call;
  invocation.binding = &binding;
  call.function = binding.function;
  call.log = nullptr;
  record_entry(call, binding, caller);
}

Word leave(Invocation& invocation, Word result) {
  const Binding& binding = *invocation.binding;
  ThreadLog* log = own_log;
  const bool is_plain_success = static_cast<int32_t>(result) == 0 && binding.ends_quickly &&
                                binding.has_run_first_hooks.load(std::memory_order_relaxed);
  if (is_plain_success && log != nullptr && log == invocation.call.log && !inside_tracer)
      [[likely]] {
    const InsideTracer inside;
    if (end_call_quickly(invocation.call, *log)) [[likely]]
      return result;
  }
  return leave_generally(invocation, result);
}

}  // namespace gputrace::preload

#if !defined(__arm__)
extern "C" [[gnu::used]] _Unwind_Reason_Code gputrace_personality(int /*version*/,
                                                                  _Unwind_Action actions) {
  using namespace gputrace::record;
  if ((actions & _UA_CLEANUP_PHASE) != 0 && !inside_tracer) {
    const KeepErrno keep_errno;
    const InsideTracer inside;
    unwind_call();
  }
  return _URC_CONTINUE_UNWIND;
}
#endif
