#include "model/device_memory.h"

#include <algorithm>
#include <utility>

namespace gputrace::model {

DeviceMemory DeviceMemory::of(const std::vector<const Object*>& allocations) {
  DeviceMemory memory;
  std::map<std::pair<size_t, std::string_view>, size_t> places;  // By signature and stack.
  for (const Object* allocation : allocations) {
    const read::Call& call = allocation->created;
    const read::Value stack = call.stack();
    // A stack that the trace no longer has is still told apart by its number.
    const size_t stack_id = stack ? 0 : call.stack_id;
    const auto [place, is_new] = places.try_emplace(
        {stack_id << 16U ^ call.signature->index, stack.data}, memory.sites.size());
    MemorySite& site = is_new ? memory.sites.emplace_back() : memory.sites[place->second];
    if (is_new) site.first = call;
    site.latest = call;
    ++site.count;
    site.size_bytes += allocation->size_bytes;
    site.largest_bytes = std::max(site.largest_bytes, allocation->size_bytes);
    ++memory.count;
    memory.size_bytes += allocation->size_bytes;
  }
  std::ranges::stable_sort(memory.sites, std::greater(), &MemorySite::size_bytes);
  return memory;
}

DeviceMemory DeviceMemory::on_cuda_device(const Objects& objects, int device) {
  std::vector<const Object*> allocations = objects.device_memory();
  std::erase_if(allocations, [&](const Object* allocation) {
    return allocation->created.signature->is_opencl() ||
           std::max(allocation->owner.device, 0) != device;
  });
  return of(allocations);
}

void DeviceMemory::merge_sites(const std::function<std::string(const read::Call&)>& place_of) {
  std::map<std::string, size_t> places;
  for (const MemorySite& part : std::exchange(sites, {})) {
    const auto [place, is_new] = places.try_emplace(place_of(part.first), sites.size());
    if (is_new) {
      sites.push_back(part);
      continue;
    }
    MemorySite& site = sites[place->second];
    if (part.first.start_ns < site.first.start_ns) site.first = part.first;
    if (part.latest.start_ns > site.latest.start_ns) site.latest = part.latest;
    site.count += part.count;
    site.size_bytes += part.size_bytes;
    site.largest_bytes = std::max(site.largest_bytes, part.largest_bytes);
  }
  std::ranges::stable_sort(sites, std::greater(), &MemorySite::size_bytes);
}

}  // namespace gputrace::model
