// The stand-in driver's copies and fills, following cuda.h.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "backlog.h"

using namespace fake_cuda;

namespace {

// The memory behind a range, or null unless the device can reach all of it.
void* resolve(CUdeviceptr address, size_t size_bytes) {
  const auto range = range_at(address);
  const bool is_reached = mapped_range_at(address)
                              ? is_mapped_for(current_context()->device, address, size_bytes)
                              : range && size_bytes <= range->size_bytes - (address - range->start);
  return is_reached ? reinterpret_cast<void*>(address) : nullptr;
}

// Under unified addressing, what the driver does not know is the host's.
void* resolve_any(CUdeviceptr address, size_t size_bytes) {
  return range_at(address) ? resolve(address, size_bytes) : reinterpret_cast<void*>(address);
}

CUresult copy(void* to, const void* from, size_t size_bytes, CUstream stream) {
  if (!valid_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (size_bytes == 0) return CUDA_SUCCESS;
  if (!to || !from) return CUDA_ERROR_INVALID_VALUE;
  return submit(stream, CU_GRAPH_NODE_TYPE_MEMCPY, [=](CUstream) {
    std::memmove(to, from, size_bytes);
    report_work({Work::Kind::kCopy, size_bytes, nullptr, true});
  });
}

CUresult copy(void* to, const void* from, size_t size_bytes) {
  if (CUresult status = wait_for_backlog(nullptr)) return status;
  return copy(to, from, size_bytes, nullptr);
}

template <typename T>
CUresult fill(CUdeviceptr address, T value, size_t count, CUstream stream = nullptr) {
  if (count == 0) return CUDA_SUCCESS;
  T* to = static_cast<T*>(resolve(address, count * sizeof(T)));
  if (!to) return CUDA_ERROR_INVALID_VALUE;
  return submit(stream, CU_GRAPH_NODE_TYPE_MEMSET, [=](CUstream) {
    std::fill_n(to, count, value);
    report_work({Work::Kind::kSet, count * sizeof(T), nullptr, true});
  });
}

}  // namespace

DRIVER_FUNCTION_PAIR(cuMemcpy, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t size), kContext,
                     copy(resolve_any(to, size), resolve_any(from, size), size))
DRIVER_FUNCTION_PAIR(cuMemcpyHtoD_v2, _ptds, (CUdeviceptr to, const void* from, size_t size),
                     kContext, copy(resolve(to, size), from, size))
DRIVER_FUNCTION_PAIR(cuMemcpyDtoH_v2, _ptds, (void* to, CUdeviceptr from, size_t size), kContext,
                     copy(to, resolve(from, size), size))
DRIVER_FUNCTION_PAIR(cuMemcpyDtoD_v2, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t size),
                     kContext, copy(resolve(to, size), resolve(from, size), size))
DRIVER_FUNCTION_PAIR(cuMemcpyAsync, _ptsz,
                     (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), kContext,
                     copy(resolve_any(to, size), resolve_any(from, size), size, stream))
DRIVER_FUNCTION_PAIR(cuMemcpyHtoDAsync_v2, _ptsz,
                     (CUdeviceptr to, const void* from, size_t size, CUstream stream), kContext,
                     copy(resolve(to, size), from, size, stream))
DRIVER_FUNCTION_PAIR(cuMemcpyDtoHAsync_v2, _ptsz,
                     (void* to, CUdeviceptr from, size_t size, CUstream stream), kContext,
                     copy(to, resolve(from, size), size, stream))
DRIVER_FUNCTION_PAIR(cuMemcpyDtoDAsync_v2, _ptsz,
                     (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), kContext,
                     copy(resolve(to, size), resolve(from, size), size, stream))
DRIVER_FUNCTION_PAIR(cuMemsetD8_v2, _ptds, (CUdeviceptr to, unsigned char value, size_t count),
                     kContext, fill(to, value, count))
DRIVER_FUNCTION_PAIR(cuMemsetD8Async, _ptsz,
                     (CUdeviceptr to, unsigned char value, size_t count, CUstream stream), kContext,
                     fill(to, value, count, stream))
DRIVER_FUNCTION_PAIR(cuMemsetD32Async, _ptsz,
                     (CUdeviceptr to, unsigned value, size_t count, CUstream stream), kContext,
                     fill(to, value, count, stream))
DRIVER_FUNCTION_PAIR(cuStreamWriteValue32_v2, _ptsz,
                     (CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned), kContext,
                     fill(to, value, 1, stream))
