// The stand-in driver's memory, following cuda.h. A device pointer is an address on the host.
#include <sys/mman.h>

#include <cstring>

#include "backlog.h"

using namespace fake_cuda;

namespace {

struct Allocation {
  size_t size_bytes;
  CUcontext context;
  Memory kind;
};

auto& allocations() { return immortal<std::map<CUdeviceptr, Allocation>>(); }

// An integrated GPU has no memory but the host's.
bool fills_device(Memory kind) {
  return kind == Memory::kDevice || (kind == Memory::kPinned && settings().is_integrated);
}

CUresult allocate(CUdeviceptr* address, size_t size_bytes, Memory kind) {
  if (!address || size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (CUresult status = refuse_unsafe_call()) return status;
  const CUdevice device = current_context()->device;
  if (fills_device(kind) && size_bytes > free_bytes(device)) return CUDA_ERROR_OUT_OF_MEMORY;
  // Untouched pages cost nothing, so a test can fill a device that is larger than the host.
  void* memory = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  allocations()[*address] = {size_bytes, current_context(), kind};
  if (fills_device(kind)) used_bytes(device) += size_bytes;
  return CUDA_SUCCESS;
}

void forget(CUdeviceptr address) {
  const Allocation allocation = allocations().extract(address).mapped();
  if (allocation.kind != Memory::kRegistered) {
    munmap(reinterpret_cast<void*>(address), allocation.size_bytes);
  }
  if (fills_device(allocation.kind))
    used_bytes(allocation.context->device) -= allocation.size_bytes;
}

CUresult release(CUdeviceptr address, Memory kind) {
  if (CUresult status = refuse_unsafe_call()) return status;
  if (address == 0) return CUDA_SUCCESS;
  if (CUresult status = wait_for_whole_backlog()) return status;
  const auto found = allocations().find(address);
  if (found == allocations().end() || found->second.kind != kind) return CUDA_ERROR_INVALID_VALUE;
  forget(address);
  return CUDA_SUCCESS;
}

CUresult register_host(CUdeviceptr address, size_t size_bytes) {
  if (address == 0 || size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (range_at(address)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  allocations()[address] = {size_bytes, current_context(), Memory::kRegistered};
  return CUDA_SUCCESS;
}

CUresult get_info(size_t* free, size_t* total) {
  answer(free, free_bytes(current_context()->device));
  answer(total, settings().memory_bytes);
  return CUDA_SUCCESS;
}

CUresult get_range(CUdeviceptr* start, size_t* size_bytes, CUdeviceptr address) {
  const auto range = range_at(address);
  if (!range) return CUDA_ERROR_NOT_FOUND;
  answer(start, range->start);
  answer(size_bytes, range->size_bytes);
  return CUDA_SUCCESS;
}

CUresult get_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto range = range_at(address);
  const bool is_host = range && range->kind != Memory::kDevice;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!range) return answer(static_cast<int*>(value), 0);
      return answer(static_cast<int*>(value), is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer(static_cast<int*>(value), range ? range->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return answer(static_cast<CUdeviceptr*>(value), range ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return answer(static_cast<CUdeviceptr*>(value), is_host ? address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(static_cast<CUdeviceptr*>(value), range ? range->start : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(static_cast<size_t*>(value), range ? range->size_bytes : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer(static_cast<bool*>(value), false);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer(static_cast<CUcontext*>(value), range ? range->context : nullptr);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult get_attributes(unsigned count, const CUpointer_attribute* attributes, void** values,
                        CUdeviceptr address) {
  for (unsigned index = 0; index < count; index++) {
    if (CUresult status = get_attribute(values[index], attributes[index], address)) return status;
  }
  return CUDA_SUCCESS;
}

// A handle opens at the start of its allocation. Only a forked child has that at the same address.
CUresult get_ipc_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  const auto range = range_at(address);
  if (!range) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(handle->reserved, &range->start, sizeof address);
  return CUDA_SUCCESS;
}

CUresult open_ipc_handle(CUdeviceptr* address, const CUipcMemHandle& handle) {
  std::memcpy(address, handle.reserved, sizeof *address);
  return CUDA_SUCCESS;
}

}  // namespace

size_t& fake_cuda::used_bytes(CUdevice device) {
  auto& used = immortal<std::map<CUdevice, size_t>>();
  return used.try_emplace(device, settings().others_bytes).first->second;
}

std::optional<Range> fake_cuda::range_at(CUdeviceptr address) {
  if (const auto next = allocations().upper_bound(address); next != allocations().begin()) {
    const auto& [start, allocation] = *std::prev(next);
    if (address - start < allocation.size_bytes) {
      return Range{start, allocation.size_bytes, allocation.context->device, allocation.kind,
                   allocation.context};
    }
  }
  return mapped_range_at(address);
}

void fake_cuda::free_memory_of(CUcontext context) {
  std::vector<CUdeviceptr> owned;
  for (const auto& [address, allocation] : allocations()) {
    if (allocation.context == context) owned.push_back(address);
  }
  for (CUdeviceptr address : owned) forget(address);
}

DRIVER_FUNCTION(cuMemAlloc_v2, (CUdeviceptr * address, size_t size), kContext,
                allocate(address, size, Memory::kDevice))
DRIVER_FUNCTION(cuMemFree_v2, (CUdeviceptr address), kContext, release(address, Memory::kDevice))
DRIVER_FUNCTION(cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr address), kContext,
                get_ipc_handle(handle, address))
DRIVER_FUNCTION(cuIpcOpenMemHandle_v2, (CUdeviceptr * address, CUipcMemHandle handle, unsigned),
                kContext, open_ipc_handle(address, handle))
DRIVER_FUNCTION(cuIpcCloseMemHandle, (CUdeviceptr address), kContext,
                allocations().contains(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION(cuMemHostAlloc, (void** pointer, size_t size, unsigned), kContext,
                allocate(reinterpret_cast<CUdeviceptr*>(pointer), size, Memory::kPinned))
DRIVER_FUNCTION(cuMemFreeHost, (void* pointer), kContext,
                release(reinterpret_cast<CUdeviceptr>(pointer), Memory::kPinned))
DRIVER_FUNCTION(cuMemHostRegister_v2, (void* pointer, size_t size, unsigned), kContext,
                register_host(reinterpret_cast<CUdeviceptr>(pointer), size))
DRIVER_FUNCTION(cuMemHostUnregister, (void* pointer), kContext,
                release(reinterpret_cast<CUdeviceptr>(pointer), Memory::kRegistered))
DRIVER_FUNCTION(cuMemGetInfo_v2, (size_t* free, size_t* total), kContext, get_info(free, total))
DRIVER_FUNCTION(cuMemGetAddressRange_v2, (CUdeviceptr * start, size_t* size, CUdeviceptr address),
                kContext, get_range(start, size, address))
DRIVER_FUNCTION(cuPointerGetAttribute,
                (void* value, CUpointer_attribute attribute, CUdeviceptr address), kInit,
                range_at(address) ? get_attribute(value, attribute, address)
                                  : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION(cuPointerGetAttributes,
                (unsigned count, CUpointer_attribute* attributes, void** values,
                 CUdeviceptr address),
                kInit, get_attributes(count, attributes, values, address))
