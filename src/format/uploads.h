#pragma once

#include <string_view>

namespace gputrace::format {

// The note in which GPUTRACE_KEEP_DATA keeps what a call was given. It is stored as a text.
inline constexpr std::string_view kUploadNote = "upload";

}  // namespace gputrace::format
