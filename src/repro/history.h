#pragma once

#include <deque>

#include "repro/aim.h"
#include "repro/step.h"

namespace gputrace::repro {

// What led up to an aim's calls. It grows with the live objects, and not with the number of calls.
struct History {
  std::vector<std::optional<Function>> functions;  // By signature.
  std::vector<StepPointer> aimed_at;
  // The latest that queued work, flushed a queue, completed an event or released memory.
  std::deque<StepPointer> commands;
  uint64_t forgotten_commands = 0;
  std::vector<StepPointer> settings;  // Of the process or a device, and captures that are open.
  std::vector<StepPointer> holdings;  // What made each live object, if the aim needs those.
  std::vector<read::Call> awaited;    // The unfinished work that the judged call waits for.
};

History history_of(const Aim& aim);

// The same for the rounds of a loop: its call site, its kernel and what it writes.
uint64_t stage_of(const Step& command);

}  // namespace gputrace::repro
