#pragma once

#include "preload/forward.h"
#include "record/process/library_query.h"

// What the functions that stand in for the real ones share.
namespace gputrace::preload::deep {

// Of the call that was last intercepted on this thread. A replacement reads it first of all.
constinit inline thread_local const Invocation* intercepted = nullptr;

template <class Function>
Function* real_twin_of(Function* /*replacement*/) {
  return reinterpret_cast<Function*>(intercepted->binding->real);
}

template <class Function>
uintptr_t address_of(Function* function) {
  return reinterpret_cast<uintptr_t>(function);
}

// For calls of our own that are given the program's handles. They are not recorded, and a crash in
// one is the program's doing.
class OnProgramsBehalf {
 public:
  OnProgramsBehalf() = default;
  OnProgramsBehalf(const OnProgramsBehalf&) = delete;
  OnProgramsBehalf& operator=(const OnProgramsBehalf&) = delete;
  ~OnProgramsBehalf() { record::waits_for_launch = was_waiting_; }

 private:
  record::KeepErrno keep_errno_;
  record::InsideTracer inside_;
  bool was_waiting_ = std::exchange(record::waits_for_launch, true);
};

// Each is told once.
enum class Gap { kUnguarded, kUninspected, kUnwatched };
void record_gap(Gap gap);

// These return zero for a call that goes on as it is.
uintptr_t replace_opencl_buffer_call(std::string_view symbol);
uintptr_t replace_opencl_copy(std::string_view symbol);
uintptr_t replace_opencl_image_call(std::string_view symbol);
uintptr_t replace_opencl_kernel_call(std::string_view symbol);
uintptr_t replace_cuda_call(const record::Call& call);

void begin_opencl_launch(const Invocation& invocation);
void finish_opencl_launch(const Invocation& invocation, bool succeeded, bool has_finished,
                          format::Encoder& notes);
void begin_cuda_launch(const Invocation& invocation);
void finish_cuda_launch(bool has_finished, format::Encoder& notes);

}  // namespace gputrace::preload::deep
