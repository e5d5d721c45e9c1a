#pragma once

#include "model/memory.h"
#include "symbols/symbolizer.h"

namespace gputrace::diagnose {

// Groups allocations by the line that wanted each, which for one made through a wrapper is the
// wrapper's caller. `failure` is one more way to the same wrappers.
model::DeviceMemory by_place(const std::vector<const model::Object*>& allocations,
                             const read::Call& failure, symbols::Symbolizer& symbols);

}  // namespace gputrace::diagnose
