// The stand-in runtime's memory, following cuda_runtime_api.h.
#include <map>
#include <optional>

#include "runtime.h"

using namespace fake_cudart;

struct PointerAttributes {
  int type;
  int device;
  void *on_device, *on_host;
};

namespace {

enum Direction { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kDefault };

struct Allocation {
  size_t size_bytes;
  int device;
  bool managed;
};

auto& allocations() { return immortal<std::map<const char*, Allocation>>(); }

const Allocation* allocation_at(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const auto next = allocations().upper_bound(address);
  if (next == allocations().begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(next);
  return address < start + allocation.size_bytes ? &allocation : nullptr;
}

int allocate(void** pointer, size_t size_bytes, bool managed = false) {
  if (size_bytes == 0) return answer(pointer, nullptr);
  if (int status = driver("cuMemAlloc_v2", pointer, size_bytes)) return status;
  allocations()[static_cast<char*>(*pointer)] = {size_bytes, current_device(), managed};
  return kSuccess;
}

int allocate_rows(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (int status = answer(pitch, (width + 511) / 512 * 512)) return status;
  return allocate(pointer, *pitch * height);
}

int release(void* pointer) {
  // Taken out first, since another thread may be given the address before the lock is back.
  auto allocation = allocations().extract(static_cast<char*>(pointer));
  const int status = while_unlocked([=] { return driver("cuMemFree_v2", pointer); });
  if (status != kSuccess) allocations().insert(std::move(allocation));
  return status;
}

int pin(void** pointer, size_t size_bytes) {
  if (size_bytes == 0) return answer(pointer, nullptr);
  return driver("cuMemHostAlloc", pointer, size_bytes, 0U);
}

// The numbers are those of CUpointer_attribute. The two APIs number the types of memory alike.
int get_attributes(PointerAttributes* of, const void* pointer) {
  if (!of) return kInvalidValue;
  int attributes[] = {2, 9, 3, 4};
  void* values[] = {&of->type, &of->device, &of->on_device, &of->on_host};
  return driver("cuPointerGetAttributes", 4U, &attributes[0], &values[0], pointer);
}

bool is_only_on_device(const void* pointer) {
  const Allocation* allocation = allocation_at(pointer);
  return allocation && !allocation->managed;
}

// A call with no stream is the synchronous one.
int copy(void* to, const void* from, size_t size_bytes, int direction,
         std::optional<Stream> stream = {}) {
  constexpr const char* kBlocking[] = {"cuMemcpy", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2",
                                       "cuMemcpyDtoD_v2", "cuMemcpy"};
  constexpr const char* kInStream[] = {"cuMemcpyAsync", "cuMemcpyHtoDAsync_v2",
                                       "cuMemcpyDtoHAsync_v2", "cuMemcpyDtoDAsync_v2",
                                       "cuMemcpyAsync"};
  if (direction < kHostToHost || direction > kDefault) return kInvalidMemcpyDirection;
  if (direction == kHostToHost && (is_only_on_device(to) || is_only_on_device(from))) {
    return kInvalidValue;
  }
  return stream
             ? driver(kInStream[direction], to, from, size_bytes, *stream)
             : while_unlocked([&] { return driver(kBlocking[direction], to, from, size_bytes); });
}

int copy_rows(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
              size_t height, int direction, std::optional<Stream> stream = {}) {
  if (width > to_pitch || width > from_pitch) return kInvalidPitchValue;
  for (size_t row = 0; row < height; row++) {
    if (int status = copy(to + row * to_pitch, from + row * from_pitch, width, direction, stream)) {
      return status;
    }
  }
  return kSuccess;
}

int fill(void* to, int value, size_t size_bytes, std::optional<Stream> stream = {}) {
  const auto byte = static_cast<unsigned char>(value);
  return stream ? driver("cuMemsetD8Async", to, byte, size_bytes, *stream)
                : driver("cuMemsetD8_v2", to, byte, size_bytes);
}

}  // namespace

void fake_cudart::forget_memory_of(int device) {
  std::erase_if(allocations(), [&](const auto& entry) { return entry.second.device == device; });
}

ANNOUNCED_FUNCTION(cudaMalloc, (void** pointer, size_t size), (pointer, size), nullptr,
                   allocate(pointer, size))
RUNTIME_FUNCTION(cudaMallocManaged, (void** pointer, size_t size, unsigned), kContext,
                 allocate(pointer, size, true))
RUNTIME_FUNCTION(cudaMallocPitch, (void** pointer, size_t* pitch, size_t width, size_t height),
                 kContext, allocate_rows(pointer, pitch, width, height))
ANNOUNCED_FUNCTION(cudaFree, (void* pointer), (pointer), nullptr, release(pointer))
RUNTIME_FUNCTION(cudaMallocHost, (void** pointer, size_t size), kContext, pin(pointer, size))
RUNTIME_FUNCTION(cudaHostAlloc, (void** pointer, size_t size, unsigned), kContext,
                 pin(pointer, size))
RUNTIME_FUNCTION(cudaFreeHost, (void* pointer), kContext, driver("cuMemFreeHost", pointer))
RUNTIME_FUNCTION(cudaHostRegister, (void* pointer, size_t size, unsigned flags), kContext,
                 driver("cuMemHostRegister_v2", pointer, size, flags))
RUNTIME_FUNCTION(cudaHostUnregister, (void* pointer), kContext,
                 driver("cuMemHostUnregister", pointer))
RUNTIME_FUNCTION(cudaPointerGetAttributes, (PointerAttributes * attributes, const void* pointer),
                 kDriver, get_attributes(attributes, pointer))
RUNTIME_FUNCTION(cudaMemGetInfo, (size_t* free, size_t* total), kContext,
                 driver("cuMemGetInfo_v2", free, total))

// Stream-ordered allocation came with the driver of 11.2.
RUNTIME_FUNCTION_PAIR(cudaMallocAsync, _ptsz, (void** pointer, size_t size, Stream), kContext,
                      driver_version() < 11020 ? kCallRequiresNewerDriver : allocate(pointer, size))
RUNTIME_FUNCTION_PAIR(cudaFreeAsync, _ptsz, (void* pointer, Stream), kContext, release(pointer))

ANNOUNCED_FUNCTION(cudaMemcpy, (void* to, const void* from, size_t size, int direction),
                   (to, from, size, direction), nullptr, copy(to, from, size, direction))
RUNTIME_FUNCTION(cudaMemcpy_ptds, (void* to, const void* from, size_t size, int direction),
                 kContext, copy(to, from, size, direction))
RUNTIME_FUNCTION_PAIR(cudaMemcpyAsync, _ptsz,
                      (void* to, const void* from, size_t size, int direction, Stream stream),
                      kContext, copy(to, from, size, direction, stream))
RUNTIME_FUNCTION_PAIR(cudaMemcpy2D, _ptds,
                      (char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                       size_t height, int direction),
                      kContext, copy_rows(to, to_pitch, from, from_pitch, width, height, direction))
RUNTIME_FUNCTION_PAIR(cudaMemcpy2DAsync, _ptsz,
                      (char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                       size_t height, int direction, Stream stream),
                      kContext,
                      copy_rows(to, to_pitch, from, from_pitch, width, height, direction, stream))
RUNTIME_FUNCTION(cudaMemcpyPeerAsync,
                 (void* to, int, const void* from, int, size_t size, Stream stream), kContext,
                 copy(to, from, size, kDeviceToDevice, stream))
ANNOUNCED_FUNCTION(cudaMemset, (void* to, int value, size_t size), (to, value, size), nullptr,
                   fill(to, value, size))
RUNTIME_FUNCTION(cudaMemset_ptds, (void* to, int value, size_t size), kContext,
                 fill(to, value, size))
RUNTIME_FUNCTION_PAIR(cudaMemsetAsync, _ptsz, (void* to, int value, size_t size, Stream stream),
                      kContext, fill(to, value, size, stream))
