#pragma once

#include "read/process.h"

// Where GPUTRACE_SYNC did not wait, and why.
namespace gputrace::model {

// For a format::NoWait: "a stream was being captured".
std::string_view why_no_wait(uint64_t reason);
// "on, but gputrace did not wait after a launch when ..."
std::string describe_waiting(const read::Process& process);

}  // namespace gputrace::model
