#pragma once

#include <cstdint>
#include <string_view>

#include "record/store/trace_file.h"

// The GPUTRACE_ variables, as the program was started with them.
namespace gputrace::preload {

// Copies them, since programs clear and overwrite their environment.
void capture_settings();

std::string_view output_setting();
std::string_view run_setting();
// Warns once of a size that cannot be used.
record::Bounds size_bounds();
// These warn once of a value that is neither yes nor no.
bool keep_data_setting();
bool deep_setting();
bool sync_setting();  // Deep implies it.
// Whether CUPTI may be loaded, and whether it is to record what the GPU does too.
bool cupti_setting();
bool activity_setting();
bool tensors_setting();

}  // namespace gputrace::preload
