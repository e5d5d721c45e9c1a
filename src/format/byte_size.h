#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gputrace::format {

// Reads a size as people type it: 16M, 16MB, 16 MiB, 1.5g. Every unit is a power of 1,024.
constexpr std::optional<uint64_t> parse_byte_size(std::string_view text) {
  const auto take = [&](std::string_view choices) {
    const size_t choice = text.empty() ? std::string_view::npos : choices.find(text.front());
    if (choice != std::string_view::npos) text.remove_prefix(1);
    return choice;
  };
  const auto skip_spaces = [&] {
    while (take(" \t\r\n") != std::string_view::npos) {
    }
  };
  constexpr std::string_view kDigits = "0123456789";

  skip_spaces();
  // In integers: floating point would raise flags that the program can see.
  constexpr uint64_t kTooLarge = uint64_t{1} << 59U;
  constexpr uint64_t kMillion = 1'000'000;
  uint64_t whole = 0;
  int digit_count = 0;
  for (size_t digit = 0; (digit = take(kDigits)) != std::string_view::npos; ++digit_count) {
    whole = std::min(whole * 10 + digit, kTooLarge);
  }
  uint64_t millionths = 0;
  uint64_t place = kMillion;
  const bool has_fraction = take(".") == 0;
  for (size_t digit = 0; has_fraction && (digit = take(kDigits)) != std::string_view::npos;
       ++digit_count) {
    place /= 10;
    millionths += place * digit;
  }
  skip_spaces();
  size_t unit_bits = 0;
  if (const size_t unit = take("kKmMgGtT"); unit != std::string_view::npos) {
    unit_bits = 10 * (unit / 2 + 1);
    take("iI");
  }
  take("bB");
  skip_spaces();
  if (digit_count == 0 || !text.empty() || whole >= kTooLarge >> unit_bits) return std::nullopt;
  return (whole << unit_bits) + (millionths << unit_bits) / kMillion;
}

}  // namespace gputrace::format
