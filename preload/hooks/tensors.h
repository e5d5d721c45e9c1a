#pragma once

#include <cstdint>
#include <string_view>

// PyTorch takes memory from CUDA in a few large blocks, and tells its profiler of each tensor that
// it cuts from them, whether or not one is running. We listen on the way.
namespace gputrace::preload::tensors {

bool is_report(std::string_view symbol);
// What an import of that function should lead to; `real` itself, if it cannot be watched.
uintptr_t watch(std::string_view symbol, uintptr_t real);
void forget();

}  // namespace gputrace::preload::tensors
