#pragma once

#include <cstdint>

namespace gputrace::format {

// Whether a cublasOperation_t, or the older API's letter, transposes. `dgmm` has its side in that
// place, and the right one is 1.
inline bool swaps_sides(uint64_t how) {
  const auto letter = static_cast<uint8_t>(how | 0x20U);
  return how == 1 || how == 2 || letter == 't' || letter == 'c';
}

}  // namespace gputrace::format
