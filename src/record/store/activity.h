#pragma once

#include <string_view>

#include "format/layout.h"

// What the GPU did. Like calls, the oldest is overwritten at the size bound.
namespace gputrace::record {

// The call that started it; all zero if that is not known.
struct Origin {
  uint32_t thread = 0;
  uint64_t call = 0;
  uint64_t outermost_call = 0;
};

struct Activity {
  format::ActivityKind kind;
  uint64_t start_unix_ns;
  uint64_t duration_ns;
  uint32_t device;
  uint32_t stream;
  uint64_t size_bytes;
  Origin origin;
  std::string_view name;
};

// Any thread may call these.
void add_activity(const Activity& activity);
void count_dropped_activity(uint64_t count);

void forget_activity();

}  // namespace gputrace::record
