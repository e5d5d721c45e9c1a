#pragma once

#include "model/model.h"

// Who holds device memory, how that changed, and what each call moves.
namespace gputrace::model {

// The live allocations that came from one call site.
struct MemorySite {
  read::Call first;
  read::Call latest;
  uint64_t count = 0;
  uint64_t size_bytes = 0;
  uint64_t estimated_bytes = 0;            // The part of its size that is not in `allocations`.
  std::vector<const Object*> allocations;  // They last as long as the model is unchanged.
  std::string place;                       // In words, for those that have been named.
};

struct DeviceMemory {
  uint64_t count = 0;
  uint64_t size_bytes = 0;
  std::vector<MemorySite> sites;  // The one that holds most comes first.

  // By stack, of allocations that come oldest first.
  static DeviceMemory of(const std::vector<const Object*>& allocations);
  // Of all that is held.
  static DeviceMemory of(const Objects& objects);
};

// The device memory that a process held from one moment on.
struct MemoryLevel {
  uint64_t time_ns = 0;
  uint64_t size_bytes = 0;
};

// A process's calls replayed for their allocations.
struct MemoryHistory {
  // `on_change` sees every level, in time order.
  explicit MemoryHistory(const read::Process& process,
                         const std::function<void(const MemoryLevel&)>& on_change = {});

  Model at_end;
  MemoryLevel peak;
  std::optional<read::Call> peak_call;  // The allocation that first reached it.
};

// The data that one call asks to have moved.
struct Transfer {
  enum class Direction { kToDevice, kToHost, kOnDevice, kOnHost, kFill, kMap };

  Direction direction = Direction::kOnDevice;
  std::optional<uint64_t> size_bytes;  // Absent where the arguments do not say.

  // Absent for a call that moves nothing, as a prefetch or an unmap need not.
  static std::optional<Transfer> of(const Operation& operation, const Objects& objects);
};

// "host to device"
std::string_view to_text(Transfer::Direction direction);

}  // namespace gputrace::model
