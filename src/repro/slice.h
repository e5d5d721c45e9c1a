#pragma once

#include "repro/history.h"

namespace gputrace::repro {

// A step that the reproducer makes.
struct Part {
  enum class Role : uint8_t {
    kHolding,   // It only takes up room.
    kPrepares,  // If it is a command, it is waited for, and so needs no events.
    kExact,     // It is made as it was, with its events among the others that are.
  };

  StepPointer step;
  Role role = Role::kPrepares;
  uint64_t times = 1;
};

struct Slice {
  std::vector<Part> parts;       // Oldest first, but the judged call is last.
  uint64_t left_out_writes = 0;  // To memory that the parts use.
  uint64_t left_out_holdings = 0;
};

// Cuts a history down to what the aim needs.
Slice slice_of(const Aim& aim, const History& history);

}  // namespace gputrace::repro
