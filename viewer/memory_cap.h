#pragma once

#include <string>

namespace gputrace::viewer {

// From now on, `new` throws std::bad_alloc past 2 GiB or GPUTRACE_VIEWER_MEMORY. A small trace can
// refer to one long text endlessly, and that must end in an error, not in swapping.
// Throws read::InputError if the variable is not a size.
void cap_memory();

// What to tell the user after std::bad_alloc.
std::string why_memory_ran_out();

}  // namespace gputrace::viewer
