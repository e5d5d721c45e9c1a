#pragma once

#include <atomic>
#include <cstdint>

#include "record/store/trace_file.h"

// The life of this process's trace.
namespace gputrace::record {

// In a page that the kernel wipes in a child, so that even a fork behind libc's back is noticed.
constinit inline std::atomic<std::atomic<uint32_t>*> live_epoch{nullptr};

// Zero while no trace is open. A forked child's trace has another epoch than its parent's.
inline uint32_t trace_epoch() {
  const std::atomic<uint32_t>* epoch = live_epoch.load(std::memory_order_acquire);
  if (epoch == nullptr) [[unlikely]]
    return 0;
  return epoch->load(std::memory_order_acquire);
}

// Returns zero or an errno. Facts can then be added, and calls once start_recording has run.
int open_trace(const char* path, const Bounds& bounds);
void start_recording();
// Lets go of a parent's trace.
void forget_trace();
// False in a vfork child, which shares the memory of a process that it is not.
bool this_process_is_traced();

}  // namespace gputrace::record
