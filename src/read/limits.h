#pragma once

#include <cstddef>
#include <cstdint>

// What the viewer accepts. Each is far beyond what the recorder writes, and bounds the memory or
// the time that a stranger's file can claim. docs/input-limits.md lists them.
namespace gputrace::read {

inline constexpr size_t kMostSignatures = 20'000;
inline constexpr size_t kMostFactsOfATopic = 200'000;
inline constexpr size_t kMostThreads = 2'000'000;
// Texts, stacks, facts, rescued calls and runs of calls together.
inline constexpr size_t kMostIndexEntries = 16'000'000;
inline constexpr size_t kLongestTextBytes = size_t{16} << 20U;
inline constexpr int kDeepestValue = 12;
inline constexpr size_t kDeepestCall = 16;

}  // namespace gputrace::read
