#pragma once

#include "read/ending.h"
#include "symbols/symbolizer.h"

namespace gputrace::diagnose {

// What follows the name of the process: "exited with status 1 at main.c:40 in main".
std::string how_it_ended(const read::Ending& ending, symbols::Symbolizer& symbols);

}  // namespace gputrace::diagnose
