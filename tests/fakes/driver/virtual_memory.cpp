// The stand-in driver's virtual memory, following cuda.h. Memory is held until it has been both
// released and unmapped. Its contents belong to the mapping, so two mappings do not share them.
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "driver.h"

using namespace fake_cuda;

namespace {

constexpr size_t kGranularityBytes = 2 << 20;

// A handle is the address of one of these.
struct Physical {
  size_t size_bytes;
  CUmemAllocationProp properties;
  int handles = 1;
  int mappings = 0;
};

struct Mapping {
  size_t size_bytes;
  Physical* memory;
  std::map<CUdevice, CUmemAccess_flags> access = {};
};

struct Reservations : std::map<CUdeviceptr, size_t> {};
using Mappings = std::map<CUdeviceptr, Mapping>;

Mappings& mappings() { return immortal<Mappings>(); }
bool is_granular(size_t value) { return value % kGranularityBytes == 0; }
bool is_on_device(const CUmemLocation& at) { return at.type == CU_MEM_LOCATION_TYPE_DEVICE; }

Physical* physical(CUmemGenericAllocationHandle handle) {
  auto* memory = reinterpret_cast<Physical*>(handle);
  return live<Physical>().contains(memory) && memory->handles > 0 ? memory : nullptr;
}

void* replace_pages(CUdeviceptr start, size_t size_bytes, int protection) {
  return mmap(reinterpret_cast<void*>(start), size_bytes, protection,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0), -1, 0);
}

Mappings::iterator mapping_at(CUdeviceptr address) {
  auto found = mappings().upper_bound(address);
  if (found == mappings().begin()) return mappings().end();
  --found;
  return address - found->first < found->second.size_bytes ? found : mappings().end();
}

// The mappings that cover a range, or none if it has a hole.
std::vector<Mappings::iterator> covering(CUdeviceptr start, size_t size_bytes) {
  std::vector<Mappings::iterator> found;
  for (CUdeviceptr at = start; at - start < size_bytes;) {
    const auto mapping = mapping_at(at);
    if (mapping == mappings().end()) return {};
    found.push_back(mapping);
    at = mapping->first + mapping->second.size_bytes;
  }
  return found;
}

// The same, but none if the range has only a part of one.
std::vector<Mappings::iterator> filling(CUdeviceptr start, size_t size_bytes) {
  auto found = covering(start, size_bytes);
  if (found.empty() || found.front()->first != start ||
      found.back()->first + found.back()->second.size_bytes != start + size_bytes) {
    found.clear();
  }
  return found;
}

bool has_mapping_in(CUdeviceptr start, size_t size_bytes) {
  const auto next = mappings().lower_bound(start);
  return mapping_at(start) != mappings().end() ||
         (next != mappings().end() && next->first - start < size_bytes);
}

bool is_reserved(CUdeviceptr start, size_t size_bytes) {
  for (const auto& [first, size] : immortal<Reservations>()) {
    if (start >= first && size_bytes <= size && start - first <= size - size_bytes) return true;
  }
  return false;
}

CUresult reserve(CUdeviceptr* start, size_t size_bytes, size_t alignment) {
  if (!start || size_bytes == 0 || !is_granular(size_bytes) || (alignment & (alignment - 1)) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  alignment = std::max(alignment, kGranularityBytes);
  if (size_bytes > SIZE_MAX - alignment) return CUDA_ERROR_OUT_OF_MEMORY;
  void* pages = replace_pages(0, size_bytes + alignment, PROT_NONE);
  if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *start = (reinterpret_cast<CUdeviceptr>(pages) + alignment - 1) / alignment * alignment;
  immortal<Reservations>()[*start] = size_bytes;
  return CUDA_SUCCESS;
}

CUresult free_addresses(CUdeviceptr start, size_t size_bytes) {
  auto& reservations = immortal<Reservations>();
  const auto found = reservations.find(start);
  if (found == reservations.end() || found->second != size_bytes ||
      has_mapping_in(start, size_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  reservations.erase(found);
  munmap(reinterpret_cast<void*>(start), size_bytes);
  return CUDA_SUCCESS;
}

CUresult create_memory(CUmemGenericAllocationHandle* handle, size_t size_bytes,
                       const CUmemAllocationProp* properties) {
  if (!handle || !properties || size_bytes == 0 || !is_granular(size_bytes) ||
      properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (const CUmemLocation& at = properties->location; is_on_device(at)) {
    if (!valid_device(at.id)) return CUDA_ERROR_INVALID_DEVICE;
    if (size_bytes > free_bytes(at.id)) return CUDA_ERROR_OUT_OF_MEMORY;
    used_bytes(at.id) += size_bytes;
  }
  Physical* memory = nullptr;
  create(&memory, {size_bytes, *properties});
  return answer(handle, reinterpret_cast<CUmemGenericAllocationHandle>(memory));
}

void free_if_unused(Physical* memory) {
  if (memory->handles > 0 || memory->mappings > 0) return;
  const CUmemLocation& at = memory->properties.location;
  if (is_on_device(at)) used_bytes(at.id) -= memory->size_bytes;
  destroy(memory);
}

CUresult release(Physical* memory) {
  if (!memory) return CUDA_ERROR_INVALID_VALUE;
  memory->handles--;
  free_if_unused(memory);
  return CUDA_SUCCESS;
}

CUresult retain(CUmemGenericAllocationHandle* handle, const void* address) {
  const auto mapping = mapping_at(reinterpret_cast<CUdeviceptr>(address));
  if (!handle || mapping == mappings().end()) return CUDA_ERROR_INVALID_VALUE;
  mapping->second.memory->handles++;
  return answer(handle, reinterpret_cast<CUmemGenericAllocationHandle>(mapping->second.memory));
}

CUresult map(CUdeviceptr start, size_t size_bytes, size_t offset, Physical* memory) {
  if (!memory || offset != 0 || size_bytes == 0 || size_bytes > memory->size_bytes ||
      !is_granular(start) || !is_granular(size_bytes) || !is_reserved(start, size_bytes) ||
      has_mapping_in(start, size_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  replace_pages(start, size_bytes, PROT_READ | PROT_WRITE);
  mappings()[start] = {size_bytes, memory};
  memory->mappings++;
  return CUDA_SUCCESS;
}

CUresult unmap(CUdeviceptr start, size_t size_bytes) {
  const auto found = filling(start, size_bytes);
  if (found.empty()) return CUDA_ERROR_INVALID_VALUE;
  replace_pages(start, size_bytes, PROT_NONE);
  for (const auto mapping : found) {
    mapping->second.memory->mappings--;
    free_if_unused(mapping->second.memory);
    mappings().erase(mapping);
  }
  return CUDA_SUCCESS;
}

CUresult set_access(CUdeviceptr start, size_t size_bytes, const CUmemAccessDesc* access,
                    size_t count) {
  const auto found = filling(start, size_bytes);
  if (found.empty() || !access || count == 0) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc& one : std::span(access, count)) {
    if (!is_on_device(one.location)) continue;
    if (!valid_device(one.location.id)) return CUDA_ERROR_INVALID_DEVICE;
    for (const auto mapping : found) mapping->second.access[one.location.id] = one.flags;
  }
  return CUDA_SUCCESS;
}

CUresult get_access(unsigned long long* flags, const CUmemLocation* at, CUdeviceptr address) {
  const auto mapping = mapping_at(address);
  if (!at || mapping == mappings().end()) return CUDA_ERROR_INVALID_VALUE;
  return answer(flags, mapping->second.access[at->id]);
}

}  // namespace

bool fake_cuda::is_mapped_for(CUdevice device, CUdeviceptr start, size_t size_bytes) {
  const auto found = covering(start, size_bytes);
  return !found.empty() && std::ranges::all_of(found, [&](auto mapping) {
    return mapping->second.access[device] != CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}

std::optional<Range> fake_cuda::mapped_range_at(CUdeviceptr address) {
  const auto found = mapping_at(address);
  if (found == mappings().end()) return {};
  const auto& [start, mapping] = *found;
  return Range{start, mapping.size_bytes, mapping.memory->properties.location.id, Memory::kDevice};
}

DRIVER_FUNCTION(cuMemGetAllocationGranularity,
                (size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
                kInit, answer(bytes, kGranularityBytes))
DRIVER_FUNCTION(cuMemAddressReserve,
                (CUdeviceptr * start, size_t size, size_t alignment, CUdeviceptr,
                 unsigned long long),
                kInit, reserve(start, size, alignment))
DRIVER_FUNCTION(cuMemAddressFree, (CUdeviceptr start, size_t size), kInit,
                free_addresses(start, size))
DRIVER_FUNCTION(cuMemCreate,
                (CUmemGenericAllocationHandle * handle, size_t size,
                 const CUmemAllocationProp* properties, unsigned long long),
                kInit, create_memory(handle, size, properties))
DRIVER_FUNCTION(cuMemRelease, (CUmemGenericAllocationHandle handle), kInit,
                release(physical(handle)))
DRIVER_FUNCTION(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle * handle, void* address),
                kInit, retain(handle, address))
DRIVER_FUNCTION(cuMemGetAllocationPropertiesFromHandle,
                (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle), kInit,
                physical(handle) ? answer(properties, physical(handle)->properties)
                                 : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION(cuMemMap,
                (CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                 unsigned long long),
                kInit, map(start, size, offset, physical(handle)))
DRIVER_FUNCTION(cuMemUnmap, (CUdeviceptr start, size_t size), kInit, unmap(start, size))
DRIVER_FUNCTION(cuMemSetAccess,
                (CUdeviceptr start, size_t size, const CUmemAccessDesc* access, size_t count),
                kInit, set_access(start, size, access, count))
DRIVER_FUNCTION(cuMemGetAccess,
                (unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address),
                kInit, get_access(flags, location, address))

// PyTorch insists on finding these. The stand-in shares nothing between processes.
DRIVER_FUNCTION(cuMemExportToShareableHandle,
                (void*, CUmemGenericAllocationHandle, CUmemAllocationHandleType,
                 unsigned long long),
                kInit, CUDA_ERROR_NOT_SUPPORTED)
DRIVER_FUNCTION(cuMemImportFromShareableHandle,
                (CUmemGenericAllocationHandle*, void*, CUmemAllocationHandleType), kInit,
                CUDA_ERROR_NOT_SUPPORTED)
