#pragma once

#include <random>

#include "support/rule_case.h"

// Seeded made-up programs, healthy and not, and ways to record one that must not change its
// verdict.
namespace gputrace::testing {

struct Recording {
  uint64_t pause_ms = 0;  // Before each call, and before the ending.
  std::vector<std::string> kernels = {"blur", "sharpen", "scale"};
  std::string variable = "epochs";  // In the assertion that may end it.
  Steps before = {};
  // Asked before each call, and once more after the last.
  std::function<Steps()> between = [] { return Steps{}; };
  std::function<bool()> is_overwritten = [] { return false; };
};

TraceBuilder random_program(uint32_t seed, const Recording& recording = {});

}  // namespace gputrace::testing
