#pragma once

#include "repro/origins.h"

namespace gputrace::repro {

// Fills in the memory that a step makes and uses, on the device and on the host. Its references
// must be known.
void find_touches(Step& step, const Origins& origins, const model::Objects& objects);

}  // namespace gputrace::repro
