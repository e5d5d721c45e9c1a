#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gputrace::model {

// The first error in an OpenCL compiler's log. Each vendor has its own way to write the location.
struct CompilerError {
  std::string message;
  std::string file;     // Empty if the log names none.
  uint64_t line = 0;    // From 1; zero if the log gives none.
  uint64_t column = 0;  // Likewise.
  uint64_t others = 0;  // Errors after this one.

  // Absent if no line of the log calls itself an error.
  static std::optional<CompilerError> first_in(std::string_view log);
};

}  // namespace gputrace::model
