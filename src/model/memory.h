#pragma once

#include <functional>

#include "model/objects.h"

namespace gputrace::model {

// The live allocations that came from one call stack.
struct MemorySite {
  read::Call first;
  read::Call latest;
  uint64_t count = 0;
  uint64_t size_bytes = 0;
  uint64_t largest_bytes = 0;
};

struct DeviceMemory {
  uint64_t count = 0;
  uint64_t size_bytes = 0;
  std::vector<MemorySite> sites;  // The one that holds most comes first.

  // `allocations` are oldest first, as Objects::device_memory gives them.
  static DeviceMemory of(const std::vector<const Object*>& allocations);
  static DeviceMemory on_cuda_device(const Objects& objects, int device);

  // Makes one site of those that `place_of` describes alike.
  void merge_sites(const std::function<std::string(const read::Call&)>& place_of);
};

}  // namespace gputrace::model
