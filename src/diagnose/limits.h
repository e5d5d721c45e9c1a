#pragma once

#include <string>
#include <vector>

#include "diagnose/replay.h"
#include "read/run.h"

// A sentence for each limit that was reached. docs/limits.md lists them all.
namespace gputrace::diagnose {

// The recorder's, and the processes that the trace lacks.
std::vector<std::string> recorders_limits(const read::Run& run);
std::vector<std::string> viewers_limits(const Replay& replay, bool has_unsure_finding);

}  // namespace gputrace::diagnose
