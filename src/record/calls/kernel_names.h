#pragma once

#include <string_view>

#include "format/encoder.h"
#include "record/process/guarded_read.h"

// The names behind CUDA's host stubs and kernel handles. A framework registers tens of thousands,
// so a name enters the trace only when a call uses it.
namespace gputrace::record {

// `name` must last as long as the kernel does.
void name_kernel(uintptr_t kernel, const char* name);
// For a name that may not last; it needs an open trace.
void name_kernel_now(uintptr_t kernel, std::string_view name);
void alias_kernel(uintptr_t alias, uintptr_t kernel);

// A list of the address and the name, or the address alone.
void encode_kernel(format::Encoder& values, uintptr_t kernel, MemoryGuard& guard);

// By its name, once a launch of it has been recorded.
bool is_nccl_kernel(uintptr_t kernel);
// Likewise: of the longest array of pointers that it may take by value, or 1.
inline constexpr size_t kLongestPointerArray = 8;
size_t pointer_array_length(uintptr_t kernel);

}  // namespace gputrace::record
