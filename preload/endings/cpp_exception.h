#pragma once

#include "preload/endings/thrown.h"
#include "record/process/machine.h"

namespace gputrace::preload {

enum class CppException {
  kNone,
  kUncaught,
  // A C++ runtime that is linked in shows no difference between std::terminate and a catch block
  // that calls abort.
  kInFlight,
};

// Describes the exception that this thread is ending the process for. `caller` is that of abort, or
// of one of the exit functions.
CppException find_cpp_exception(const record::Registers& caller, bool aborts, Thrown& thrown);

}  // namespace gputrace::preload
