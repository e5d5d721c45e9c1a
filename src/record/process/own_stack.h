#pragma once

#include "record/process/guarded_read.h"

namespace gputrace::record {

// This thread's stack; empty if it cannot be told.
AddressRange find_own_stack();

}  // namespace gputrace::record
