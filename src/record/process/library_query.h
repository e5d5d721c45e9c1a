#pragma once

#include "record/process/modules.h"

namespace gputrace::record {

// A function for the tracer's own queries, or null: any library may lack any function. It comes
// from `module` if that has it, and otherwise from the first module that does, since `module` may
// be another preload or a driver behind a loader.
uintptr_t find_library_function(uint32_t module, std::string_view name);

template <class Function>
Function* library_function(uint32_t module, std::string_view name) {
  return reinterpret_cast<Function*>(find_library_function(module, name));
}

}  // namespace gputrace::record
