#pragma once

#include <optional>

#include "record/unwind/frame_rule.h"

namespace gputrace::record {

// From the .ARM.exidx that 32-bit ARM has in place of .eh_frame; nothing if that does not cover
// `pc`.
std::optional<FrameRule> read_arm_table_rule(const Module& module, uintptr_t pc);

}  // namespace gputrace::record
