#pragma once

#include <string>
#include <string_view>

namespace gputrace::report::html {

// What a finished page shows above its table of calls, without the markup.
std::string text_in_view(std::string_view page);

}  // namespace gputrace::report::html
