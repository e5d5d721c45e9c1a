#pragma once

#include "record/process/modules.h"

namespace gputrace::record {

// Adds each module that the trace does not have yet, with its real path and build id.
void record_modules(Modules modules);
inline void record_modules() {
  with_modules([](Modules modules) { record_modules(modules); });
}
void forget_recorded_modules();

}  // namespace gputrace::record
