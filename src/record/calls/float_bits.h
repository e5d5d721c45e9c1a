#pragma once

#include <bit>
#include <cstdint>
#include <limits>

namespace gputrace::record {

// A float's bits as a double's. The processor's own conversion raises flags, and traps on a
// signalling NaN in a program that asked for that.
constexpr uint64_t widen_float(uint32_t bits) {
  const uint64_t sign = uint64_t{bits >> 31U} << 63U;
  const uint64_t exponent = (bits >> 23U) & 0xffU;
  const uint64_t fraction = bits & 0x7fffffU;
  if (exponent == 0xff) return sign | uint64_t{0x7ff} << 52U | fraction << 29U;
  if (exponent != 0) return sign | (exponent + 1023 - 127) << 52U | fraction << 29U;
  if (fraction == 0) return sign;
  const auto top_bit = static_cast<uint64_t>(std::bit_width(fraction)) - 1;
  return sign | (top_bit + 1023 - 149) << 52U |
         (fraction ^ uint64_t{1} << top_bit) << (52 - top_bit);
}

constexpr bool widens_exactly(float value) {
  return widen_float(std::bit_cast<uint32_t>(value)) == std::bit_cast<uint64_t>(double{value});
}
static_assert(widens_exactly(0.1F) && widens_exactly(-0.0F) && widens_exactly(-3e-42F) &&
              widens_exactly(std::numeric_limits<float>::infinity()));

}  // namespace gputrace::record
