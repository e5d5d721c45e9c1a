#pragma once

#include <cstdint>

namespace gputrace::read {

// How many trace files have been opened. While it stays the same, a view into one keeps its text,
// so a cache may know the text by its address.
inline uint64_t opened_trace_count = 0;

}  // namespace gputrace::read
