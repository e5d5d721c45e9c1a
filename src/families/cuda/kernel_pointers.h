#pragma once

#include <vector>

#include "model/operation.h"

namespace gputrace::cuda {

struct KernelPointer {
  size_t index = 0;
  uint64_t address = 0;
};

// The arguments of a CUDA launch that are known to be pointers, from the driver's layout or the
// kernel's C++ name. Pointers inside structs are not found.
std::vector<KernelPointer> kernel_pointers(const model::Operation& launch);

}  // namespace gputrace::cuda
