#include "packed_trace.h"

#include <algorithm>

#include "format/layout.h"

namespace gputrace::fuzz {

PackedTrace::PackedTrace(std::string_view packed) {
  constexpr size_t kMostChunks = 16;
  if (packed.empty()) return;
  command = packed.front();
  for (packed.remove_prefix(1); packed.size() >= 2 && chunks.size() < kMostChunks;) {
    const size_t size = static_cast<uint8_t>(packed[0]) | static_cast<uint8_t>(packed[1]) << 8U;
    packed.remove_prefix(2 + chunks.emplace_back(packed.substr(2, size)).size());
  }
}

std::string PackedTrace::packed() const {
  std::string bytes(1, command);
  for (const std::string& chunk : chunks) {
    const size_t size = std::min<size_t>(chunk.size(), UINT16_MAX);
    bytes += {static_cast<char>(size), static_cast<char>(size >> 8U)};
    bytes.append(chunk, 0, size);
  }
  return bytes;
}

std::string PackedTrace::file() const {
  std::string bytes;
  for (size_t index = 0; index < chunks.size(); ++index) {
    bytes.resize(index * format::kBlockBytes);
    bytes += chunks[index];
  }
  return bytes;
}

}  // namespace gputrace::fuzz
