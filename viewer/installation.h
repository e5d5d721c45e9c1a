#pragma once

#include <filesystem>

namespace gputrace::viewer {

// libgputrace.so, found from this program's own path so that an installation can be moved. Throws
// read::InputError if it is not there.
std::filesystem::path preload_path();

// The same library by a path that LD_PRELOAD can hold, which splits at spaces and colons.
std::filesystem::path preloadable_path();

}  // namespace gputrace::viewer
