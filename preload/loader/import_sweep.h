#pragma once

#include "record/process/modules.h"

namespace gputrace::preload {

// Takes stock of newly loaded modules, and points at our wrappers the imports that symbol versions
// do not catch: unversioned ones, and all those of a module loaded with RTLD_DEEPBIND. A plugin's
// versioned imports are tied to its own copy of the library.
void sweep_new_modules();

// Points one of a module's imports at `target`. Call it under with_modules.
void redirect(const record::Module& module, uintptr_t* slot, uintptr_t target);

}  // namespace gputrace::preload
