#pragma once

#include <cstdint>
#include <string_view>

namespace gputrace::api {

// FNV-1a. The compiler checks a name against hashes, which it searches far faster than texts.
constexpr uint32_t hash_of(std::string_view name) {
  uint32_t hash = 0x811c9dc5;
  for (const char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193U;
  return hash;
}

}  // namespace gputrace::api
