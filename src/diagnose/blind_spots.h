#pragma once

#include "diagnose/diagnosis.h"

namespace gputrace::diagnose {

// A sentence for each thing that may have happened without the trace showing it.
std::vector<std::string> blind_spots(const read::Run& run);

// Whether the process has functions that are not traced, and that could wait for work or order it.
bool may_wait_unseen(const read::Process& process);

// Says how to get the Python line of a launch that is blamed and was recorded without one.
void note_missing_python_line(symbols::Symbolizer& symbols, Diagnosis& diagnosis);

// Says so if the culprit was called by a library that we do not trace, such as TensorRT, or by one
// that has no source lines.
void name_untraced_caller(Finding& finding, symbols::Symbolizer& symbols);

}  // namespace gputrace::diagnose
