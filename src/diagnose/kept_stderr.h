#pragma once

#include "diagnose/diagnosis.h"

// What `run --keep-stderr` kept.
namespace gputrace::diagnose {

// Absent if it was not asked for.
read::Value kept_stderr(const read::Run& run);

std::string_view last_line_of_stderr(const read::Run& run);

// Quotes a device's assertion; or, if the program ended badly, its last lines.
void quote_stderr(const read::Run& run, Diagnosis& diagnosis);

}  // namespace gputrace::diagnose
