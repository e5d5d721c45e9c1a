// The stand-in runtime's streams, events and host functions, following cuda_runtime_api.h.
#include "runtime.h"

using namespace fake_cudart;

namespace {

int wait_for_device() {
  return while_unlocked([] { return driver("cuCtxSynchronize"); });
}

}  // namespace

ANNOUNCED_FUNCTION(cudaDeviceSynchronize, (), (), nullptr, wait_for_device())
RUNTIME_FUNCTION(cudaThreadSynchronize, (), kContext, wait_for_device())

RUNTIME_FUNCTION(cudaStreamCreate, (Stream * stream), kContext,
                 driver("cuStreamCreate", stream, 0U))
RUNTIME_FUNCTION(cudaStreamCreateWithFlags, (Stream * stream, unsigned flags), kContext,
                 driver("cuStreamCreate", stream, flags))
RUNTIME_FUNCTION(cudaStreamCreateWithPriority, (Stream * stream, unsigned flags, int priority),
                 kContext, driver("cuStreamCreateWithPriority", stream, flags, priority))
RUNTIME_FUNCTION(cudaDeviceGetStreamPriorityRange, (int* least, int* greatest), kContext,
                 driver("cuCtxGetStreamPriorityRange", least, greatest))
RUNTIME_FUNCTION_PAIR(cudaStreamGetPriority, _ptsz, (Stream stream, int* priority), kContext,
                      driver("cuStreamGetPriority", stream, priority))
RUNTIME_FUNCTION(cudaStreamDestroy, (Stream stream), kContext, driver("cuStreamDestroy_v2", stream))
RUNTIME_FUNCTION_PAIR(cudaStreamSynchronize, _ptsz, (Stream stream), kContext,
                      while_unlocked([=] { return driver("cuStreamSynchronize", stream); }))
RUNTIME_FUNCTION_PAIR(cudaStreamQuery, _ptsz, (Stream stream), kContext,
                      driver("cuStreamQuery", stream))
RUNTIME_FUNCTION_PAIR(cudaStreamWaitEvent, _ptsz, (Stream stream, void* event, unsigned flags),
                      kContext, driver("cuStreamWaitEvent", stream, event, flags))
RUNTIME_FUNCTION_PAIR(cudaLaunchHostFunc, _ptsz, (Stream stream, void* function, void* data),
                      kContext, driver("cuLaunchHostFunc", stream, function, data))
RUNTIME_FUNCTION_PAIR(cudaStreamAddCallback, _ptsz,
                      (Stream stream, void* function, void* data, unsigned flags), kContext,
                      driver("cuStreamAddCallback", stream, function, data, flags))

RUNTIME_FUNCTION(cudaEventCreate, (void** event), kContext, driver("cuEventCreate", event, 0U))
RUNTIME_FUNCTION(cudaEventCreateWithFlags, (void** event, unsigned flags), kContext,
                 driver("cuEventCreate", event, flags))
RUNTIME_FUNCTION(cudaEventDestroy, (void* event), kContext, driver("cuEventDestroy_v2", event))
RUNTIME_FUNCTION_PAIR(cudaEventRecord, _ptsz, (void* event, Stream stream), kContext,
                      driver("cuEventRecord", event, stream))
RUNTIME_FUNCTION_PAIR(cudaEventRecordWithFlags, _ptsz, (void* event, Stream stream, unsigned),
                      kContext, driver("cuEventRecord", event, stream))
RUNTIME_FUNCTION(cudaEventQuery, (void* event), kContext, driver("cuEventQuery", event))
RUNTIME_FUNCTION(cudaEventSynchronize, (void* event), kContext,
                 while_unlocked([=] { return driver("cuEventSynchronize", event); }))
RUNTIME_FUNCTION(cudaEventElapsedTime, (float* elapsed_ms, void* start, void* end), kContext,
                 driver("cuEventElapsedTime", elapsed_ms, start, end))
