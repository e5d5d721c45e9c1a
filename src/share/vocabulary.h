#pragma once

#include <string_view>

// Words that are the same on everyone's machine, and so tell nothing of this one.
namespace gputrace::share {

// A function, status or constant of a traced API. A status may lack its prefix, as in bindings.
bool is_api_word(std::string_view word);

// That; or a placeholder; or a name made of the system's own words and a version, such as
// "x86_64-linux-gnu" or "libcudart.so.12".
bool is_public(std::string_view name);

// The start of a function's name that marks it as a runtime's or a test framework's, if any.
std::string_view public_prefix(std::string_view function);

}  // namespace gputrace::share
