#include "text/wording.h"

#include <fmt/format.h>

#include <array>
#include <set>

namespace gputrace {

std::string grouped(uint64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string counted(uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", grouped(count), thing,
                     count == 1             ? ""
                     : thing.ends_with('s') ? "es"
                                            : "s");
}

std::string rounded_bytes(uint64_t size_bytes) {
  if (size_bytes < 1024) return counted(size_bytes, "byte");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double size = static_cast<double>(size_bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024; ++unit) size /= 1024;
  std::string number = fmt::format("{:.1f}", size);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + " " + kUnits.at(unit);
}

std::string exact_bytes(uint64_t size_bytes) {
  const std::string exact = counted(size_bytes, "byte");
  return size_bytes < uint64_t{10} * 1024
             ? exact
             : fmt::format("{} ({})", exact, rounded_bytes(size_bytes));
}

std::string duration(uint64_t ns) {
  if (ns < 1'000'000) return std::to_string((ns + 999) / 1000) + " us";
  if (ns < 1'000'000'000) return fmt::format("{} ms", ns / 1'000'000);
  const double seconds = static_cast<double>(ns) / 1e9;
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

std::string braced(std::span<const uint64_t> numbers) {
  return fmt::format("{{{}}}", fmt::join(numbers, ", "));
}

std::string listed(std::span<const std::string> items, size_t most) {
  if (items.size() <= 1) return items.empty() ? "" : items.front();
  const bool all = items.size() <= most;
  return fmt::format("{} and {}", fmt::join(items.first(all ? items.size() - 1 : most), ", "),
                     all ? items.back() : grouped(items.size() - most) + " more");
}

std::string numbered(std::string_view thing, std::span<const uint64_t> numbers) {
  constexpr size_t kMostRuns = 12;
  std::vector<std::string> runs;
  size_t first = 0;
  while (first < numbers.size() && runs.size() < kMostRuns) {
    size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(last == first ? std::to_string(numbers[first])
                                 : fmt::format("{} to {}", numbers[first], numbers[last]));
    first = last + 1;
  }
  if (first < numbers.size()) runs.push_back(grouped(numbers.size() - first) + " more");
  return fmt::format("{}{} {}", thing, numbers.size() == 1 ? "" : "s", listed(runs, runs.size()));
}

std::string in_quotes(std::string_view text, size_t most) {
  return fmt::format("\"{}{}\"", text.substr(0, most), text.size() > most ? "..." : "");
}

std::string joined(std::span<const std::string> items, std::string_view separator) {
  return fmt::to_string(fmt::join(items, separator));
}

void drop_repeats(std::vector<std::string>& items) {
  std::set<std::string> seen;
  std::erase_if(items, [&](const std::string& item) { return !seen.insert(item).second; });
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c;
  return lower;
}

}  // namespace gputrace
