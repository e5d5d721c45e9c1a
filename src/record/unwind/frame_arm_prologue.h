#pragma once

#include "record/unwind/frame_rule.h"

// gcc gives C code on 32-bit ARM no unwind table unless asked to. What a function pushed can still
// be read from its first instructions.
namespace gputrace::record {

// For a signal that struck at a function's first push, as an overflow of the stack does. A table
// holds only once the frame is complete.
std::optional<FrameRule> rule_before_arm_push(const Module& module, uintptr_t pc);

// Its result is marked as a guess.
FrameRule guess_arm_rule(const Module& module, uintptr_t pc);

// Whether a return address, with its Thumb bit, comes straight after a call.
bool follows_arm_call(uintptr_t return_address, MemoryGuard& guard);

}  // namespace gputrace::record
