#pragma once

#include <vector>

#include "read/call.h"

namespace gputrace::model {

struct KernelPointer {
  size_t index = 0;
  uint64_t address = 0;
};

// The arguments of a CUDA launch that are known to be pointers, from the driver's layout or the
// kernel's C++ name. Pointers inside structs are not found.
std::vector<KernelPointer> kernel_pointers(const read::Call& launch,
                                           std::string_view kernel_symbol);

}  // namespace gputrace::model
