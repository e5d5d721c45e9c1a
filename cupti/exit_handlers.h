#pragma once

#include <cstdint>

// CUPTI's exit handlers wait for its threads, which a forked child does not have. Once gputrace has
// started it, a child must therefore exit without them.
namespace gputrace::cupti {

// What CUPTI's import of __cxa_atexit should lead to.
uintptr_t own_at_exit();
void skip_exit_handlers();

}  // namespace gputrace::cupti
