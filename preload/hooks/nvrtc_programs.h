#pragma once

#include "preload/forward.h"

namespace gputrace::preload::nvrtc {

// Adds the log, the compiler's version, and the architectures that it can compile for.
void note_failed_compile(const Invocation& invocation, format::Encoder& notes);

}  // namespace gputrace::preload::nvrtc
