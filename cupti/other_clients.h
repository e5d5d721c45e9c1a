#pragma once

#include "record/fixed_text.h"

// A process has room for one CUPTI client, and the program's own must be it.
namespace gputrace::cupti {

// The variable by which Nsight or compute-sanitizer is in this process; empty if neither is.
std::string_view injected_tool();

// Whether a module that has not been looked at before has its own CUPTI linked in. We would not see
// that subscribe in time to step aside.
bool find_static_copy(record::Path& module_path);

// Whether the file's constant data holds this text.
bool has_in_data(const char* path, std::string_view text);

}  // namespace gputrace::cupti
