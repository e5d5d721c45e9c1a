#pragma once

#include "diagnose/diagnosis.h"

namespace gputrace::diagnose {

// Adds one process's findings, most important first, and its harmless failures, leads and notes.
// `last_line` is that of stderr, if it was kept.
void judge_process(const read::Process& process, const read::Ending& ending,
                   std::string_view last_line, symbols::Symbolizer& symbols, Races races,
                   Diagnosis& diagnosis);

}  // namespace gputrace::diagnose
