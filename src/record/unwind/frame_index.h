#pragma once

#include "record/process/modules.h"

// Finding a function's entry in .eh_frame, through .eh_frame_hdr.
namespace gputrace::record {

// The address of the entry for the last function that starts at or before `pc`, or zero.
uintptr_t find_frame_entry(const Module& module, uintptr_t pc);

// The segment of this type, or an empty range if there is none that can be read.
AddressRange table_segment(const Module& module, uint32_t type);

// Empty if the address is in none.
AddressRange readable_segment_at(const Module& module, uintptr_t address);

}  // namespace gputrace::record
