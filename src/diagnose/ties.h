#pragma once

#include "read/call.h"
#include "read/ending.h"
#include "symbols/symbolizer.h"

// Whether an ending can be laid at the door of a call that lost no work.
namespace gputrace::diagnose {

// For a failure with nothing but questions and clean-up after it.
bool may_have_died_of(const read::Call& failure, const read::Ending& ending);

// For a call that was in progress when the process was killed, or still is. A busy program is
// always in some call, so being in one is not enough.
bool looks_stuck(const read::Call& call, uint64_t earlier_returns, const read::Ending& ending);

// The file name of the module, beyond libc, that exited, aborted or crashed; empty if unknown.
std::string module_that_ended(const read::Ending& ending, symbols::Symbolizer& symbols);

// Whether a shared library, not the program, called exit.
bool was_ended_by_library(const read::Ending& ending, symbols::Symbolizer& symbols);

// A sentence on a call that came last, and on who then ended the process.
std::string describe_last_call(const read::Call& call, const read::Ending& ending,
                               symbols::Symbolizer& symbols);

}  // namespace gputrace::diagnose
