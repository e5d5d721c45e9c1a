#pragma once

#include "model/hazards/conflict.h"

namespace gputrace::model {

// Something wrong, or that may be, among calls that all succeeded. It is the first of its kind at
// its call sites.
struct Hazard {
  enum class Kind : uint8_t {
    // Nothing orders its two accesses.
    kRace,
    kReuse,       // And a pool has given the memory to another tensor between them.
    kFree,        // One of them frees the memory.
    kAllocation,  // One allocates it.
    // These two are in order.
    kStillMapped,  // The earlier is the mapping.
    // These have only the later.
    kNeverWaitedFor,
    kNeverWritten,
    kIntegerForFloat,
    kUpload,  // The last copy that needed the host's memory after it had returned.
  };
  // A wait for an event that was meant to order the two.
  enum class Miss : uint8_t { kNone, kNotYetSignalled, kSignalledTooSoon };

  Kind kind = {};
  Conflict conflict = Conflict::kLikely;
  Access earlier = {};
  Access later = {};
  uint64_t count = 1;

  std::optional<Buffer> buffer = {};
  // From the start of that buffer; or with none, addresses. In an image, its width is zero.
  Box bytes = {};
  std::array<std::optional<read::Call>, 2> queues_made_by = {};  // The earlier's, and the later's.
  std::optional<read::Call> related =
      {};  // The wait that missed, or the release of the former tensor.
  Miss miss = Miss::kNone;
  bool is_within_graph = false;
  bool has_allocation_between = false;
  bool is_usually_waited_for = false;  // A wait has followed the earlier calls from its site.
  std::array<bool, 2> is_on_unbound_handle = {};  // A library's, which was never given a queue.
  uint64_t bits = 0;                              // Of the integer.
  std::shared_ptr<const MemoryUse> memory = {};   // Only until the search is over.

  [[nodiscard]] bool is_pair() const { return earlier.command != nullptr; }
};

// What tells one hazard from the others of its process, in any copy of the trace.
using HazardId = std::array<uint64_t, 9>;
HazardId id_of(Hazard::Kind kind, const Access& earlier, const Access& later);

}  // namespace gputrace::model
