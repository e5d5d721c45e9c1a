#pragma once

#include "preload/python/traceback_text.h"
#include "record/process/modules.h"

// The exception that ends a Python program. By the time of the exit it has been freed, and only
// Python code could give its text; so it is taken from what the interpreter prints.
namespace gputrace::preload::python {

// Steps in front of the interpreter's own calls to write, and no one else's.
void watch_tracebacks(const record::Module& interpreter);

// The program has outlived it, as an interactive session or a host of Python scripts does.
void forget_exception();

// Null if there was none.
const TracebackText* uncaught_exception();

}  // namespace gputrace::preload::python
