#pragma once

#include "record/process/machine.h"
#include "record/store/dictionary.h"
#include "record/store/python_frames.h"

// How the process stopped. Each kind has cells set aside when the trace opens, so that recording
// one needs neither free space nor a lock that a crashed thread may hold. Only a long stack or text
// does.
namespace gputrace::record {

// kRaised ends nothing, but is rewritten in place in the same way.
enum class EndingKind : uint8_t { kExit, kAssertion, kAbort, kSignal, kExec, kRaised };

void reserve_endings();

// Safe in a signal handler. `fill` appends keys and values; the time, thread and stack are added. A
// later ending of the same kind replaces an earlier one, but nothing follows a signal.
void record_ending(EndingKind kind, const Registers& where, FillRecord fill,
                   FunctionRef<void(PythonStack&)> read_python);

// The latest exception that the process has shown and outlived. Its stack is its traceback alone.
void record_raised(FillRecord fill, const PythonStack& traceback);

}  // namespace gputrace::record
