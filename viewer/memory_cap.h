#pragma once

namespace gputrace::viewer {

// From now on, the viewer says why and exits with kBadInput once it has taken 2 GiB more, or
// GPUTRACE_VIEWER_MEMORY. A small trace can refer to one long text endlessly, and that must end in
// an error, not in swapping. No child inherits the cap.
// Throws read::InputError if the variable is not a size.
void cap_memory();

// Another way to exit at the cap. It runs in a signal handler.
void on_memory_cap_call(void (*exit)());

}  // namespace gputrace::viewer
