#pragma once

#include <string>
#include <string_view>

// The C in helpers/, from which a reproducer's header is cut.
namespace gputrace::repro {

std::string_view common_helpers();
std::string_view opencl_helpers();
std::string_view cuda_helpers();

// The paragraphs of `helpers` that `code` needs, directly or not, and those that define nothing.
std::string helpers_for(std::string_view code, std::string_view helpers);

}  // namespace gputrace::repro
