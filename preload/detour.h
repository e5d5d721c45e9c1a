#pragma once

#include "record/process/machine.h"
#include "record/process/next_function.h"

// Defines what runs before one of the functions listed in arch/thunks.inc. The body sees
// `arguments` and `caller`, and returns the function to jump to.
#define GPUTRACE_BEFORE(name)                \
  extern "C" void* gputrace_before_##name(   \
      [[maybe_unused]] uintptr_t* arguments, \
      [[maybe_unused]] const ::gputrace::record::Registers& caller)

#define GPUTRACE_CONTINUE(name) GPUTRACE_NEXT_AS(void, name)

namespace gputrace::preload {

// The address to jump to for the detoured function to return `value` instead of running.
inline void* return_value(uintptr_t* arguments, uintptr_t value) {
  arguments[0] = value;
  return reinterpret_cast<void*>(+[](uintptr_t answer) { return answer; });
}

}  // namespace gputrace::preload
