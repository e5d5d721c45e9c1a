#include "text/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace gputrace {
namespace {

size_t edit_distance(std::string_view one, std::string_view other) {
  std::vector<size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : one) {
    size_t diagonal = row[0]++;
    for (size_t index = 0; index < other.size(); ++index) {
      const bool same = std::tolower(static_cast<unsigned char>(letter)) ==
                        std::tolower(static_cast<unsigned char>(other[index]));
      diagonal =
          std::exchange(row[index + 1],
                        std::min({row[index] + 1, row[index + 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view closest(std::string_view wanted, std::span<const std::string> names) {
  constexpr size_t kLongest = 128;
  wanted = wanted.substr(0, kLongest);
  std::string_view best;
  size_t least = wanted.size() / 3 + 2;
  for (const std::string_view name : names) {
    const size_t distance = edit_distance(wanted, name.substr(0, kLongest));
    if (distance >= least) continue;
    least = distance;
    best = name;
  }
  return best;
}

}  // namespace gputrace
