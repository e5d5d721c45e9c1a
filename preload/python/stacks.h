#pragma once

#include "record/calls/call.h"
#include "record/store/python_frames.h"

namespace gputrace::preload::python {

// From now on, the recorder asks for Python frames.
void offer_stacks();

// Nobody knew at its entry that the call would fail, so its whole stack goes in a note.
void note_failure(record::Call& call, format::Encoder& notes);

// Safe in a signal handler, and after a crash.
void read_stack_safely(record::PythonStack& stack);

}  // namespace gputrace::preload::python
