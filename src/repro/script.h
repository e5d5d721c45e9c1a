#pragma once

#include "repro/dialect.h"

namespace gputrace::repro {

// Writes the body of `main`: the slice's calls, the waits between them, and the verdict.
void write_script(Draft& draft, HostMemory& host, Dialect& dialect);

}  // namespace gputrace::repro
