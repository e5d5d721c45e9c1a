#pragma once

#include "read/run.h"

namespace gputrace::viewer {

// Asks py-spy where the threads of each running Python process are, and adds that to its facts.
// The process is only read, and is never stopped.
void attach_python_threads(read::Run& run);

}  // namespace gputrace::viewer
