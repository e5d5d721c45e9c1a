#pragma once

#include <cstdint>

namespace gputrace::format {

// A stack and a Python line cost a good part of a small operation. So a tensor below this size gets
// them only by chance, in proportion to its size, which is still enough to show where a leak is.
inline constexpr uint64_t kLargeTensorBytes = uint64_t{1} << 20U;

}  // namespace gputrace::format
