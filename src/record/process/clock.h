#pragma once

#include <ctime>

#include "format/layout.h"
#include "record/process/system.h"

namespace gputrace::record {

// Whether the processor's counter runs at one rate on every core. Set by start_clock.
constinit inline bool counter_is_steady = false;

inline uint64_t read_ticks() {
#if defined(__x86_64__) || defined(__i386__)
  if (counter_is_steady) [[likely]] {
    return __builtin_ia32_rdtsc();
  }
#endif
  return clock_ns(CLOCK_MONOTONIC);
}

void start_clock(format::FileHeader& header);
// Measures the length of a tick over the whole run so far; the longer the run, the more exact.
void calibrate_clock(format::FileHeader& header);

}  // namespace gputrace::record
