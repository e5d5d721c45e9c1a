#include "preload/deep/deep.h"

#include "preload/deep/host_watch.h"
#include "preload/deep/inspection.h"
#include "preload/deep/opencl.h"
#include "preload/deep/replacement.h"
#include "record/store/dictionary.h"

namespace gputrace::preload::deep {

using namespace record;

namespace {

// Whether a command may change a buffer without our looking on.
bool may_write_unseen(std::string_view symbol) {
  return symbol.starts_with("clEnqueue") && !symbol.starts_with("clEnqueueRead") &&
         !symbol.starts_with("clEnqueueMarker") && !symbol.starts_with("clEnqueueBarrier");
}

// A front library may hand the same call on through a second wrapper.
bool is_handed_on(const Call& call) {
  const FunctionInfo* outer = call.log == nullptr ? innermost_function() : nullptr;
  return outer != nullptr && symbol_of(*outer) == symbol_of(*call.function);
}

}  // namespace

void record_gap(Gap gap) {
  static constinit std::array<std::atomic<uint32_t>, 3> recorded_in_epoch{};
  const std::string_view topic = gap == Gap::kUnguarded     ? "unguarded"
                                 : gap == Gap::kUninspected ? "uninspected"
                                                            : "unwatched";
  if (recorded_in_epoch[static_cast<size_t>(gap)].exchange(trace_epoch()) != trace_epoch())
    add_fact(topic, [](format::Encoder& /*none*/) {});
}

uintptr_t intercept(const Invocation& invocation) {
  const Call& call = invocation.call;
  const std::string_view symbol = symbol_of(*call.function);
  const bool is_outermost = call.log != nullptr && call.depth == 0;
  uintptr_t replacement = 0;
  if (is_handed_on(call)) return invocation.binding->real;
  if (call.function->launches && is_outermost) ++launches_begun;
  if (library_of(*call.function) != "opencl") {
    if (call.function->launches && is_outermost) begin_cuda_launch(invocation);
    replacement = replace_cuda_call(call);
  } else if (call.function->hook == Hook::kClLaunch && is_outermost) {
    begin_opencl_launch(invocation);
  } else {
    if (may_write_unseen(symbol)) ++write_count;
    if (call.function->builds) KernelTypes::forget(opencl::argument(call, 0));
    for (const auto replace : {replace_opencl_buffer_call, replace_opencl_copy,
                               replace_opencl_image_call, replace_opencl_kernel_call}) {
      if (replacement == 0) replacement = replace(symbol);
    }
  }
  intercepted = &invocation;
  return replacement != 0 ? replacement : invocation.binding->real;
}

void finish_launch(const Invocation& invocation, bool succeeded, bool has_finished,
                   format::Encoder& notes) {
  if (invocation.call.depth != 0) return;
  if (library_of(*invocation.call.function) != "opencl") {
    finish_cuda_launch(has_finished, notes);
  } else if (invocation.call.function->hook == Hook::kClLaunch) {
    finish_opencl_launch(invocation, succeeded, has_finished, notes);
  }
  if (has_finished || !succeeded) ++launches_finished;
}

void forget_other_threads() {
  cl_blocks.forget_holder();
  cuda_blocks.forget_holder();
  kernel_buffers.forget_holder();
  kernel_types.forget_holder();
  Inspection::forget_all();
  forget_host_copies();
}

}  // namespace gputrace::preload::deep
