#pragma once

#include <cstddef>
#include <cstdint>

// Every number that a verdict turns on. Only those for hangs are times: how soon a program ends
// depends on the machine, and is no evidence.
namespace gputrace::diagnose {

// A wait is a hang once it has lasted this long, and this many times its longest so far. Builds and
// large kernels take tens of seconds, and people press Ctrl-C sooner.
inline constexpr uint64_t kShortestHangNs = 60'000'000'000;
inline constexpr uint64_t kHangFactor = 10;
// Where the trace shows what a wait lacks, it need only outlast the time in which that could have
// come, or in which a job's files are read one after another.
inline constexpr uint64_t kShortestWaitNs = 1'000'000'000;

// A check follows its call, with perhaps an `if` and a message between.
inline constexpr int kMostLinesToCheck = 3;
inline constexpr uint64_t kMostBytesToCheck = 96;  // Where there are no source lines.
// A binding reaches the API through its dispatcher and a wrapper or two. A library that makes its
// own decisions, such as OpenCV, is deeper.
inline constexpr size_t kMostBindingFrames = 5;
// A query's answer is used at once, or after another object has been made.
inline constexpr uint64_t kMostCallsToUse = 4;

// A kernel that stands in for another reads and writes the same buffers. With only one, the two may
// as well be steps of a pipeline.
inline constexpr size_t kFewestSharedBuffers = 2;
// A retry may pad its range to whole groups, but a range this many times larger is other work.
inline constexpr uint64_t kMostPadding = 4;
// A call site is a tuner's once it has run this many other configurations, among its latest few.
inline constexpr size_t kFewestTrials = 2;
inline constexpr size_t kMostRecentTrials = 32;

// An index of 32 bits reaches this far from a null pointer, and an address this near a buffer is
// taken for a miss of it, even where other buffers' addresses are not known.
inline constexpr uint64_t kFarthestFromNull = uint64_t{1} << 36U;
inline constexpr uint64_t kFarthestMiss = uint64_t{1} << 26U;
// A range is padded by less than a group.
inline constexpr uint64_t kLargestGroup = 1024;
// A buffer with this many work-items to an element is a table or a counter.
inline constexpr uint64_t kFewestItemsPerEntry = 16;
// Both halves of a 64-bit integer are seldom this small, unless they are two integers.
inline constexpr uint64_t kLargestUsualSize = uint64_t{1} << 24U;

// The rest bound time and memory. Reaching one can make a finding less sure, never more.

// Past this many kinds of failure, new ones are told apart only by function and status; and then
// only by function, as a damaged trace can give every call its own status.
inline constexpr size_t kMostIncidents = 2'000;
inline constexpr size_t kMostWithOwnStatus = 2'500;
// Of one purpose, the failures whose retry is looked for.
inline constexpr size_t kMostWatched = 64;
inline constexpr size_t kMostInnerFailures = 4;
inline constexpr size_t kMostUnreturned = 256;
inline constexpr uint32_t kMostCallSites = 1U << 20U;
// Explaining takes far longer than reading, and a retry loop would ask for it millions of times.
inline constexpr uint64_t kAlwaysExplained = 64;
inline constexpr size_t kMostLeads = 4;
inline constexpr size_t kMostSuspicionsTold = 2;
// Of one kernel's unfinished launches, the first and the latest are looked into.
inline constexpr size_t kMostLaunchesCompared = 512;
inline constexpr size_t kMostFactors = 16;
inline constexpr size_t kMostDifferences = 3;
// hashcat asks some forty things of each device before it judges any.
inline constexpr size_t kMostQueriesKept = 1024;
inline constexpr size_t kMostAnswersShown = 8;

}  // namespace gputrace::diagnose
