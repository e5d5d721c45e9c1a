#include "preload/hooks/hooks.h"

#include "cupti/client.h"
#include "generated/tables.h"
#include "preload/deep/deep.h"
#include "preload/hooks/core_dump.h"
#include "preload/hooks/cuda.h"
#include "preload/hooks/library_version.h"
#include "preload/hooks/nccl.h"
#include "preload/hooks/opencl.h"
#include "preload/hooks/sync.h"
#include "preload/hooks/tensors.h"
#include "preload/hooks/vendor_text.h"

namespace gputrace::preload {

namespace {

using record::Effect;
using record::Hook;

constexpr int32_t kCudaNotReady = 600;
constexpr int32_t kClOutOfResources = -5;
constexpr int32_t kClOutOfHostMemory = -6;
constexpr int32_t kClFailedEvent = -14;

// What the function's own line asks for.
void run_own_hook(const Invocation& invocation, bool failed, format::Encoder& notes) {
  const record::Call& call = invocation.call;
  switch (call.function->hook) {
    case Hook::kClDevices:
      return (failed ? opencl::record_platforms : opencl::record_listed_devices)(invocation);
    case Hook::kClContext:
      return failed ? opencl::record_platforms(invocation)
                    : opencl::note_context(invocation, notes);
    case Hook::kClBuild:
      return opencl::note_build(invocation, failed, notes);
    case Hook::kClKernel:
      return (failed ? opencl::note_unready_program : opencl::note_new_kernels)(invocation, notes);
    case Hook::kClLaunch:
      return failed ? opencl::note_refused_launch(invocation, notes) : void();
    case Hook::kNvrtcCompile:
      return failed ? cuda::note_failed_compile(invocation, notes) : void();
    case Hook::kCudaAddNode:
      return failed ? void() : cuda::note_new_node(call, notes);
    case Hook::kCudaInit:
      if (failed) return;
      cuda::record_devices();
      return start_cupti();
    default:
      break;
  }
}

void note_cuda_failure(const Invocation& invocation, int32_t status, format::Encoder& notes) {
  const record::Call& call = invocation.call;
  const record::FunctionInfo& function = *call.function;
  const std::string_view library = library_of(function);
  const bool is_core = library == "cuda" || library == "cudart";
  // CUDA may not be called from CUPTI's callback, so the driver calls inside such a call are used
  // instead.
  const bool is_from_cupti = call.log->open[call.depth].is_from_cupti();
  const bool is_under_cupti_call = call.depth == 1 && call.log->open[0].is_from_cupti();
  cuda::record_inheritance();
  if (is_core && record::is_sticky_status(status)) cupti::flush_after_fault();
  if (is_from_cupti || (is_core && status == kCudaNotReady)) return;
  if (is_core) note_driver_log(notes);
  if (call.depth == 0) record_libraries_at_failure(*invocation.binding);
  if (library == "cudnn") note_cudnn_error(invocation, status, notes);
  if (call.depth != 0 && !is_under_cupti_call) return;
  if (function.effect == Effect::kCreates) cuda::note_free_memory(notes);
  if (!is_core && (function.launches || function.copies || function.effect == Effect::kCreates))
    note_context_error(notes);
}

void note_launch(const Invocation& invocation, bool succeeded, format::Encoder& notes) {
  const bool is_opencl_kernel = invocation.call.function->hook == Hook::kClLaunch;
  bool has_finished = succeeded && is_opencl_kernel && note_opencl_wait(invocation, notes);
  if (succeeded && library_of(*invocation.call.function) != "opencl") {
    cuda::note_kernel_arguments(cuda::read_kernel_arguments(invocation.call), notes);
    if (record::captures != 0) notes.pair("during_capture", 1U);
    has_finished = note_cuda_wait(invocation, notes);
  }
  if (deep::is_on) deep::finish_launch(invocation, succeeded, has_finished, notes);
  if (succeeded && is_opencl_kernel) release_supplied_event(invocation);
}

void run_first_hooks(const Invocation& invocation, int32_t status) {
  const record::FunctionInfo& function = *invocation.call.function;
  record_library_version(*invocation.binding);
  if (status == 0) cuda::note_first_success(function);
  // A runtime may have started the driver by a way that we do not see.
  const bool shows_a_context =
      function.launches || function.copies || symbol_of(function) == "cudaMalloc";
  if (status == 0 && shows_a_context && library_of(function) == "cudart") start_cupti();
}

}  // namespace

void prepare_call(Invocation& invocation) {
  switch (invocation.call.function->hook) {
    case Hook::kClContext:
      return listen_to_context(invocation.call);
    case Hook::kClLaunch:
      return supply_event(invocation.call);
    case Hook::kCudaBeginCapture:
    case Hook::kCudaWaitForHost:
      return hold_back_waits(invocation);
    case Hook::kCudaInit:
      return cuda::ask_for_core_dump();
    case Hook::kCudaConditional:
      return cupti::give_up_kernel_records();
    case Hook::kCuptiClient:
      return cupti::yield_to_program(invocation.binding->real);
    default:
      return nccl::prepare_call(invocation);
  }
}

void note_outcome(const Invocation& invocation, int32_t status, format::Encoder& notes) {
  const record::Call& call = invocation.call;
  // Read first, so that threads that launch do not all write to the binding's cache line.
  std::atomic<bool>& has_run_first_hooks = invocation.binding->has_run_first_hooks;
  if (!has_run_first_hooks.load(std::memory_order_relaxed) && !has_run_first_hooks.exchange(true))
    run_first_hooks(invocation, status);
  const bool is_opencl = library_of(*call.function) == "opencl";
  if (nccl::is_nccl(*call.function)) {
    nccl::note_outcome(invocation, status, notes);
    if (nccl::was_accepted(status)) status = 0;
  }
  if (status != 0 && !is_opencl) note_cuda_failure(invocation, status, notes);
  if (status == kClFailedEvent && is_opencl) opencl::note_failed_events(invocation, notes);
  if ((status == kClOutOfResources || status == kClOutOfHostMemory) && is_opencl && call.depth == 0)
    opencl::note_host_memory(notes);
  run_own_hook(invocation, status != 0, notes);
  if (uploads::is_on.load(std::memory_order_relaxed)) uploads::note(invocation, status == 0, notes);
  if (call.function->launches) note_launch(invocation, status == 0, notes);
  if (status == 0) return;
  if (call.depth == 0) return take_inner_notes(call, notes);
  if (!is_opencl && !notes.full()) pass_notes_outward(*call.log, {notes.begin(), notes.size()});
}

record::Word follow_lookups(const Invocation& invocation, record::Word result) {
  const record::Call& call = invocation.call;
  const bool succeeded = static_cast<int32_t>(result) == 0;
  switch (call.function->hook) {
    case Hook::kClExtension:
      return opencl::wrap_extension(call, result);
    case Hook::kCudaRegisterFunction:
      cuda::register_kernel(call);
      break;
    case Hook::kCudaGetKernel:
      if (succeeded) cuda::alias_kernel_handle(call);
      break;
    case Hook::kCudaNameKernel:
      if (succeeded) cuda::name_kernel_handle(call);
      if (succeeded) cuda::learn_parameter_layout(call);
      break;
    case Hook::kCudaProcAddress:
      record_requested_level(*invocation.binding, static_cast<int>(call.arguments[2]));
      if (succeeded) cuda::wrap_proc_address(call);
      break;
    case Hook::kCudaBeginCapture:
    case Hook::kCudaEndCapture:
    case Hook::kCudaSynchronize:
    case Hook::kCudaWaitForHost:
      release_waits(call, static_cast<int32_t>(result));
      break;
    case Hook::kCudnnErrorText:
      hand_back_cudnn_error(call);
      break;
    case Hook::kClNewUserEvent:
      count_user_event(result != 0 ? 1 : 0);
      break;
    case Hook::kClSetUserEvent:
      count_user_event(succeeded ? -1 : 0);
      break;
    default:
      break;
  }
  return result;
}

void forget_hooks() {
  opencl::forget_devices();
  cuda::forget_devices();
  forget_library_versions();
  nccl::forget_communicators();
  tensors::forget();
  deep::forget_other_threads();
  uploads::forget_other_threads();
  cupti::forget_client();
}

}  // namespace gputrace::preload
