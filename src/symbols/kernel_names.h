#pragma once

#include <string>
#include <string_view>

namespace gputrace::symbols {

// A longer name is shortened.
inline constexpr size_t kLongestKernelName = 80;

// A kernel's name as a person is shown it, from its symbol, mangled or not. It has no signature. Of
// a long template, what tells it from its fellows is left: "reduce_kernel<ReduceOp, MeanOps,
// float>".
std::string short_kernel_name(std::string_view symbol);

}  // namespace gputrace::symbols
