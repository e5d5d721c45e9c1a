#pragma once

#include <cstdint>
#include <string_view>

// The GPUTRACE_ variables, as the program was started with them.
namespace gputrace::preload {

// Copies them, since programs clear and overwrite their environment.
void capture_settings();

std::string_view output_setting();
std::string_view run_setting();
// Warns once if GPUTRACE_MAX_SIZE cannot be used.
uint64_t size_bound();
// These warn once of a value that is neither yes nor no.
bool sync_setting();
bool cupti_setting();

}  // namespace gputrace::preload
