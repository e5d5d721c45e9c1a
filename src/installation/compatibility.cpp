#include "installation/compatibility.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "installation/compatibility_tables.h"
#include "text/wording.h"

namespace gputrace::model {
namespace {

using symbols::GpuTarget;
using namespace tables;

constexpr int kFirstWithMinorCompatibility = 11000;
constexpr int kAnyMinor = 990;

Toolkit exactly(int level) { return {level, level}; }

// From CUDA 10.1 on, cuBLAS has numbers of its own: 10.2.1 came with CUDA 10.1, 10.2.2 with 10.2.
Toolkit toolkit_of_cublas(const std::vector<int>& numbers) {
  if (numbers[0] > 10) return Toolkit::of_major(numbers[0]);
  if (numbers[0] < 10 || (numbers.size() > 1 && numbers[1] == 0))
    return exactly(numbers[0] * 1000 + (numbers.size() > 1 ? numbers[1] * 10 : 0));
  if (numbers >= std::vector{10, 2, 2}) return exactly(10020);
  return numbers.size() >= 3 ? exactly(10010) : Toolkit{10010, 10020};
}

bool is_tegra(int capability) {
  const Architecture* architecture = architecture_of(capability);
  return architecture != nullptr && architecture->is_tegra;
}

bool is_earlier_of_same_major(int code, int gpu) { return code / 10 == gpu / 10 && code <= gpu; }

CodeFit::Kind fit_of(const GpuTarget& target, int gpu) {
  using Kind = CodeFit::Kind;
  const auto code = static_cast<int>(target.capability);
  const Kind own = target.is_ptx ? Kind::kPtx : Kind::kCubin;
  if (code == gpu) return own;
  if (target.suffix == 'a' || code > gpu) return Kind::kNone;
  if (target.is_ptx && target.suffix == '\0') return own;
  if (!is_earlier_of_same_major(code, gpu)) return Kind::kNone;
  if (!is_tegra(code) && !is_tegra(gpu)) return own;
  return target.suffix == 'f' ? Kind::kNone : Kind::kUnpromised;
}

}  // namespace

std::vector<int> version_numbers(std::string_view version) {
  constexpr int kLargestPart = 99'999;
  std::vector<int> numbers;
  for (const char* next = version.begin(); next != version.end(); ++next) {
    int number = 0;
    const auto [end, error] = std::from_chars(next, version.end(), number);
    if (error != std::errc() || number < 0 || number > kLargestPart) break;
    numbers.push_back(number);
    next = end;
    if (next == version.end() || *next != '.') break;
  }
  return numbers;
}

bool versions_agree(std::string_view one, std::string_view other) {
  const std::vector<int> left = version_numbers(one);
  const std::vector<int> right = version_numbers(other);
  const auto [left_end, right_end] = std::ranges::mismatch(left, right);
  return left_end == left.end() || right_end == right.end();
}

std::optional<int> level_of(std::string_view version) {
  const std::vector<int> numbers = version_numbers(version);
  return numbers.size() < 2 ? std::nullopt : std::optional(numbers[0] * 1000 + numbers[1] * 10);
}

std::string level_text(int level) { return fmt::format("{}.{}", level / 1000, level % 1000 / 10); }

std::string describe_capability(int capability) {
  const Architecture* known = architecture_of(capability);
  return fmt::format("compute capability {} ({})", capability_text(capability),
                     known == nullptr ? "unknown to this gputrace" : known->name);
}

std::string capability_text(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

std::optional<int> parse_capability(std::string_view text) {
  const std::string lowered = lower_case(text);
  std::string_view rest = lowered;
  const auto trim = [&](std::string_view characters) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(characters)));
    rest = rest.substr(0, rest.find_last_not_of(characters) + 1);
  };
  trim(" \t\r\n");
  for (const std::string_view prefix : {"sm", "compute", "cc"}) {
    if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
  }
  for (const std::string_view suffix : {"+ptx", "-real", "-virtual", "a", "f"}) {
    if (rest.ends_with(suffix)) rest.remove_suffix(suffix.size());
  }
  trim(" _-");
  std::string digits(rest);
  const bool has_point = digits.size() >= 3 && contains(".,_", digits[digits.size() - 2]);
  if (has_point) digits.erase(digits.size() - 2, 1);
  if (digits.size() > 3 || digits.find_first_not_of("0123456789") != std::string::npos ||
      digits.empty())
    return std::nullopt;
  // A bare 12 could be 1.2 or 12.0.
  const int capability = std::stoi(digits);
  return capability >= (has_point ? 10 : 20) ? std::optional(capability) : std::nullopt;
}

Toolkit Toolkit::of_major(int major) { return {major * 1000, major * 1000 + kAnyMinor}; }

std::string Toolkit::text() const {
  if (oldest == newest) return level_text(oldest);
  if (newest % 1000 == kAnyMinor) return fmt::format("{}.x", oldest / 1000);
  return level_text(oldest) + " or " + level_text(newest);
}

std::optional<Toolkit> toolkit_of(std::string_view stem, std::string_view version) {
  const std::vector<int> numbers = version_numbers(version);
  if (numbers.empty()) return std::nullopt;
  if (stem == "libcublas" || stem == "libcublasLt") return toolkit_of_cublas(numbers);
  if (stem != "libcudart") return std::nullopt;
  // Every 11.x has the soname libcudart.so.11.0.
  if (numbers.size() == 1 || numbers == std::vector{11, 0}) return Toolkit::of_major(numbers[0]);
  return exactly(*level_of(version));
}

std::optional<int> level_of_ptx(uint32_t ptx_version) {
  const auto* release = std::ranges::find(kToolkits, ptx_version, &ToolkitRelease::ptx_version);
  return release == kToolkits.end() ? std::nullopt : std::optional(release->level);
}

std::optional<int> level_of_driver(std::string_view build) {
  const std::vector<int> numbers = version_numbers(build);
  std::optional<int> level;
  for (const ToolkitRelease& release : kToolkits) {
    if (numbers.size() >= 2 && version_numbers(release.driver)[0] <= numbers[0])
      level = release.level;
  }
  return level;
}

int lowest_driver_level(int toolkit_level) {
  return toolkit_level >= kFirstWithMinorCompatibility ? toolkit_level / 1000 * 1000
                                                       : toolkit_level;
}

std::string driver_for(int level) {
  const auto* release = std::ranges::find(kToolkits, level, &ToolkitRelease::level);
  return fmt::format(
      "a driver for CUDA {}{}", level_text(level),
      release == kToolkits.end() ? "" : fmt::format(" ({} or newer)", release->driver));
}

std::string l4t_text(std::string_view release_line) {
  const auto after = [&](std::string_view key) {
    const size_t at = release_line.find(key);
    return version_numbers(at == std::string_view::npos ? ""
                                                        : release_line.substr(at + key.size()));
  };
  const std::vector<int> major = after("# R");
  const std::vector<int> revision = after("REVISION: ");
  if (major.empty() || revision.empty()) return std::string(release_line.substr(0, 80));
  return fmt::format("L4T {}.{}", major.front(), fmt::join(revision, "."));
}

const Architecture* architecture_of(int capability) {
  const auto* found = std::ranges::find(kArchitectures, capability, &Architecture::capability);
  return found == kArchitectures.end() ? nullptr : found;
}

Fit toolkit_fit(const Toolkit& toolkit, int capability) {
  const Architecture* gpu = architecture_of(capability);
  if (gpu == nullptr) return Fit::kUnknown;
  if (gpu->last_level != 0 && toolkit.oldest > gpu->last_level) return Fit::kGpuIsOlder;
  if (toolkit.oldest / 1000 > kToolkits.back().level / 1000) return Fit::kUnknown;
  if (toolkit.oldest >= gpu->first_level) return Fit::kFits;
  // A toolkit that never heard of this GPU may still hold cubins that run on it.
  Fit fit = Fit::kGpuIsNewer;
  for (const Architecture& other : kArchitectures) {
    if (!is_earlier_of_same_major(other.capability, capability) ||
        other.first_level > toolkit.newest)
      continue;
    if (other.first_level <= toolkit.oldest && !other.is_tegra && !gpu->is_tegra) return Fit::kFits;
    fit = Fit::kUnknown;
  }
  return fit;
}

CudnnFit cudnn_fit(std::string_view version, int capability) {
  const std::vector<int> numbers = version_numbers(version);
  if (numbers.empty() || numbers[0] > kNewestCudnnMajor || architecture_of(capability) == nullptr)
    return {};
  // With no minor to go by, the first and the last release of the major must agree.
  const auto fit_at = [&](int minor) {
    CudnnFit found;
    for (const CudnnReleases& row : kCudnn) {
      if (std::pair(row.major, row.minor) > std::pair(numbers[0], minor)) break;
      found = {Fit::kFits, row.oldest_capability, row.newest_capability, found.last_to_support};
      if (capability / 10 > row.newest_capability / 10) found.fit = Fit::kGpuIsNewer;
      if (capability < row.oldest_capability) found.fit = Fit::kGpuIsOlder;
      if (found.fit == Fit::kFits) found.last_to_support = row.last;
    }
    return found;
  };
  if (numbers.size() > 1) return fit_at(numbers[1]);
  return fit_at(0).fit == fit_at(kAnyMinor).fit ? fit_at(kAnyMinor) : CudnnFit{};
}

CodeFit code_fit(const std::set<GpuTarget>& targets, int capability) {
  CodeFit best;
  for (const GpuTarget& target : targets) {
    const CodeFit::Kind kind = fit_of(target, capability);
    if (kind != CodeFit::Kind::kNone && kind <= best.kind) best = {kind, target};
  }
  return best;
}

std::string targets_text(const std::set<GpuTarget>& targets) {
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const GpuTarget& target : targets) names.push_back(target.name());
  return listed(names, 24);
}

std::string how_to_build_for(int capability) {
  std::string text =
      fmt::format("rebuild with nvcc -gencode arch=compute_{0},code=sm_{0}", capability);
  const Architecture* gpu = architecture_of(capability);
  if (gpu == nullptr) return text + ", in a toolkit that knows this GPU";
  return fmt::format("{}, which takes CUDA {} {}", text, level_text(gpu->first_level),
                     gpu->last_level == 0 ? "or newer" : "to " + level_text(gpu->last_level));
}

}  // namespace gputrace::model
