#pragma once

#include <csignal>

// A death by signal, from inside the handler.
namespace gputrace::preload {

// The process dies, as it would have without us, once the handler returns.
void record_and_die(int signal, siginfo_t* info, void* context);
// True, in every thread, from the moment that record_and_die is called.
bool is_dying();
// For when the program's own handler for SIGABRT has returned.
void record_if_aborting(const siginfo_t* info, const void* context);

}  // namespace gputrace::preload
