#pragma once

#include <span>
#include <string>
#include <string_view>

namespace gputrace {

// The name that `wanted` is most likely a slip for, case aside; empty if none is near.
std::string_view closest(std::string_view wanted, std::span<const std::string> names);

}  // namespace gputrace
