#pragma once

#include <optional>

#include "read/call.h"
#include "read/process.h"

namespace gputrace::diagnose {

// Host memory that --deep saw changed or freed before the program can have learnt that its copy had
// finished.
struct SpoiltCopy {
  read::Call copy;
  read::Value fact;
  uint64_t size_bytes = 0;
  // It was as before at the first of these, and not at the second. Neither is known of a free that
  // was seen as it happened.
  std::optional<read::Call> after = {};
  std::optional<read::Call> before = {};
};

enum class Spoilt { kChanged, kFreed };

// The first from each call site. It reads the calls again, if the recorder saw anything.
std::vector<SpoiltCopy> spoilt_copies(const read::Process& process, Spoilt how);

}  // namespace gputrace::diagnose
