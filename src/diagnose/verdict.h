#pragma once

#include "diagnose/diagnosis.h"

namespace gputrace::diagnose {

// Adds one process's findings, most important first, and its harmless failures and notes.
void judge_process(const read::Process& process, const read::Ending& ending,
                   symbols::Symbolizer& symbols, Diagnosis& diagnosis);

}  // namespace gputrace::diagnose
