#pragma once

#include <filesystem>
#include <string_view>

namespace gputrace::viewer {

// Fails if anything has that name, even a link, and never leaves half a file.
std::error_code write_new_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace gputrace::viewer
