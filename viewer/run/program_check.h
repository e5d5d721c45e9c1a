#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace gputrace::viewer {

// The file that a shell would run for this word.
std::optional<std::filesystem::path> find_program(const std::string& word);

// Why LD_PRELOAD cannot work on the program; empty if it can.
std::string why_preload_fails(const std::filesystem::path& program);

}  // namespace gputrace::viewer
