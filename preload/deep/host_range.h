#pragma once

#include <cstddef>
#include <cstdint>

namespace gputrace::preload::deep {

// The program's memory at one end of a copy: `slices` of `rows` of `width_bytes`.
struct HostRange {
  uintptr_t start = 0;
  size_t width_bytes = 0;
  size_t rows = 1;
  size_t pitch_bytes = 0;
  size_t slices = 1;
  size_t slice_pitch_bytes = 0;

  bool operator==(const HostRange&) const = default;
  [[nodiscard]] uintptr_t last() const {
    return start + (slices - 1) * slice_pitch_bytes + (rows - 1) * pitch_bytes + width_bytes - 1;
  }
};

struct Reading {
  enum class Outcome : uint8_t { kRead, kUnreadable, kOutOfTime };

  Outcome outcome = Outcome::kRead;
  uint64_t digest = 0;
};

// Safe if the memory is gone, or goes meanwhile. The deadline is on CLOCK_MONOTONIC.
Reading read_digest(const HostRange& range, uint64_t deadline_ns);
bool ends_are_readable(const HostRange& range);
// Where the thread is to go on, if its fault came from read_digest; otherwise zero.
uintptr_t way_out_of_digest(uintptr_t faulting_address);

}  // namespace gputrace::preload::deep
