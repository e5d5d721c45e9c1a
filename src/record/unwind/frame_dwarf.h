#pragma once

#include <optional>

#include "record/unwind/frame_rule.h"

namespace gputrace::record {

// From the module's .eh_frame; nothing if that does not cover `pc`.
std::optional<FrameRule> read_dwarf_rule(const Module& module, uintptr_t pc);

}  // namespace gputrace::record
