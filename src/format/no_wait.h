#pragma once

#include <cstddef>
#include <cstdint>

namespace gputrace::format {

// Why GPUTRACE_SYNC did not wait after a launch. Traces hold the numbers.
enum class NoWait : uint8_t { kCapture, kHost, kCollective, kUserEvent, kTimedOut };
inline constexpr size_t kNoWaitCount = 5;

}  // namespace gputrace::format
