#pragma once

#include "diagnose/diagnosis.h"

// What the program and the libraries said themselves.
namespace gputrace::diagnose {

// "file:line: function: block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed."
bool is_device_assertion(std::string_view line);

// Absent without `run --keep-stderr`.
read::Value kept_stderr(const read::Run& run);

std::string_view last_line_of_stderr(const read::Run& run);

// Quotes a device's assertion; or, if the program ended badly, its last lines.
void quote_stderr(const read::Run& run, Diagnosis& diagnosis);

// Adds to a finding's excerpt what the driver or the library itself said about the failure.
void quote_vendors(Finding& finding);

}  // namespace gputrace::diagnose
