// The stand-in driver's cuGetProcAddress, following cuda.h, with the versions of cudaTypedefs.h.
#include <string_view>

#include "driver.h"

using namespace fake_cuda;

namespace {

struct Entry {
  std::string_view name;
  int since_version;
  std::string_view symbol;
  void* address;
  void* unexported_address;

  bool per_thread() const { return symbol.ends_with("_ptds") || symbol.ends_with("_ptsz"); }
};

// The same function at an address that no exported symbol has.
template <auto kFunction>
struct Unexported;
template <typename... Arguments, CUresult (*kFunction)(Arguments...)>
struct Unexported<kFunction> {
  static CUresult call(Arguments... arguments) { return kFunction(arguments...); }
};

// An invented ABI that no table can know. A wrapper for today's would lose its last arguments.
CUresult mem_alloc_of_the_future(long a, long b, long c, long d, long e, long f, long g,
                                 long* sum) {
  return answer(sum, a + b + c + d + e + f + g);
}

// Of the entries that suit a request, the last one wins.
#define ENTRY(name, version, symbol)                         \
  {#name, version, #symbol, reinterpret_cast<void*>(symbol), \
   reinterpret_cast<void*>(Unexported<symbol>::call)}
const Entry kEntries[] = {
    ENTRY(cuInit, 2000, cuInit),
    ENTRY(cuDriverGetVersion, 2020, cuDriverGetVersion),
    ENTRY(cuGetErrorName, 6000, cuGetErrorName),
    ENTRY(cuGetErrorString, 6000, cuGetErrorString),
    ENTRY(cuGetExportTable, 3000, cuGetExportTable),
    ENTRY(cuGetProcAddress, 11030, cuGetProcAddress),
    ENTRY(cuGetProcAddress, 12000, cuGetProcAddress_v2),
    ENTRY(cuDeviceGet, 2000, cuDeviceGet),
    ENTRY(cuDeviceGetCount, 2000, cuDeviceGetCount),
    ENTRY(cuDeviceGetName, 2000, cuDeviceGetName),
    ENTRY(cuDeviceGetUuid, 9020, cuDeviceGetUuid),
    ENTRY(cuDeviceGetUuid, 11040, cuDeviceGetUuid_v2),
    ENTRY(cuDeviceTotalMem, 3020, cuDeviceTotalMem_v2),
    ENTRY(cuDeviceGetAttribute, 2000, cuDeviceGetAttribute),
    ENTRY(cuDeviceComputeCapability, 2000, cuDeviceComputeCapability),
    ENTRY(cuDevicePrimaryCtxRetain, 7000, cuDevicePrimaryCtxRetain),
    ENTRY(cuDevicePrimaryCtxRelease, 7000, cuDevicePrimaryCtxRelease),
    ENTRY(cuDevicePrimaryCtxRelease, 11000, cuDevicePrimaryCtxRelease_v2),
    ENTRY(cuDevicePrimaryCtxReset, 7000, cuDevicePrimaryCtxReset),
    ENTRY(cuDevicePrimaryCtxReset, 11000, cuDevicePrimaryCtxReset_v2),
    ENTRY(cuDevicePrimaryCtxSetFlags, 7000, cuDevicePrimaryCtxSetFlags),
    ENTRY(cuDevicePrimaryCtxSetFlags, 11000, cuDevicePrimaryCtxSetFlags_v2),
    ENTRY(cuDevicePrimaryCtxGetState, 7000, cuDevicePrimaryCtxGetState),
    ENTRY(cuCtxCreate, 2000, cuCtxCreate),
    ENTRY(cuCtxCreate, 3020, cuCtxCreate_v2),
    ENTRY(cuCtxCreate, 11040, cuCtxCreate_v3),
    ENTRY(cuCtxCreate, 12050, cuCtxCreate_v4),
    ENTRY(cuCtxDestroy, 4000, cuCtxDestroy_v2),
    ENTRY(cuCtxPushCurrent, 4000, cuCtxPushCurrent_v2),
    ENTRY(cuCtxPopCurrent, 4000, cuCtxPopCurrent_v2),
    ENTRY(cuCtxSetCurrent, 4000, cuCtxSetCurrent),
    ENTRY(cuCtxGetCurrent, 4000, cuCtxGetCurrent),
    ENTRY(cuCtxGetDevice, 2000, cuCtxGetDevice),
    ENTRY(cuCtxGetDevice, 13000, cuCtxGetDevice_v2),
    ENTRY(cuCtxSynchronize, 2000, cuCtxSynchronize),
    ENTRY(cuCtxSynchronize, 13000, cuCtxSynchronize_v2),
    ENTRY(cuMemAlloc, 3020, cuMemAlloc_v2),
    ENTRY(cuMemAlloc, 99000, mem_alloc_of_the_future),
    ENTRY(cuMemFree, 3020, cuMemFree_v2),
    ENTRY(cuMemGetInfo, 3020, cuMemGetInfo_v2),
    ENTRY(cuMemcpyHtoD, 3020, cuMemcpyHtoD_v2),
    ENTRY(cuMemcpyHtoD, 7000, cuMemcpyHtoD_v2_ptds),
    ENTRY(cuMemcpyDtoH, 3020, cuMemcpyDtoH_v2),
    ENTRY(cuMemcpyDtoH, 7000, cuMemcpyDtoH_v2_ptds),
    ENTRY(cuMemcpyDtoD, 3020, cuMemcpyDtoD_v2),
    ENTRY(cuMemcpyDtoD, 7000, cuMemcpyDtoD_v2_ptds),
    ENTRY(cuMemcpyHtoDAsync, 3020, cuMemcpyHtoDAsync_v2),
    ENTRY(cuMemcpyHtoDAsync, 7000, cuMemcpyHtoDAsync_v2_ptsz),
    ENTRY(cuMemcpyDtoHAsync, 3020, cuMemcpyDtoHAsync_v2),
    ENTRY(cuMemcpyDtoHAsync, 7000, cuMemcpyDtoHAsync_v2_ptsz),
    ENTRY(cuMemsetD8, 3020, cuMemsetD8_v2),
    ENTRY(cuMemsetD8, 7000, cuMemsetD8_v2_ptds),
    ENTRY(cuModuleLoad, 2000, cuModuleLoad),
    ENTRY(cuModuleLoadData, 2000, cuModuleLoadData),
    ENTRY(cuModuleUnload, 2000, cuModuleUnload),
    ENTRY(cuModuleGetFunction, 2000, cuModuleGetFunction),
    ENTRY(cuModuleGetLoadingMode, 11070, cuModuleGetLoadingMode),
    ENTRY(cuFuncGetName, 12030, cuFuncGetName),
    ENTRY(cuFuncGetAttribute, 2020, cuFuncGetAttribute),
    ENTRY(cuLaunchKernel, 4000, cuLaunchKernel),
    ENTRY(cuLaunchKernel, 7000, cuLaunchKernel_ptsz),
    ENTRY(cuStreamCreate, 2000, cuStreamCreate),
    ENTRY(cuStreamDestroy, 4000, cuStreamDestroy_v2),
    ENTRY(cuStreamQuery, 2000, cuStreamQuery),
    ENTRY(cuStreamQuery, 7000, cuStreamQuery_ptsz),
    ENTRY(cuStreamSynchronize, 2000, cuStreamSynchronize),
    ENTRY(cuStreamSynchronize, 7000, cuStreamSynchronize_ptsz),
    ENTRY(cuStreamWaitEvent, 3020, cuStreamWaitEvent),
    ENTRY(cuStreamWaitEvent, 7000, cuStreamWaitEvent_ptsz),
    ENTRY(cuStreamIsCapturing, 10000, cuStreamIsCapturing),
    ENTRY(cuStreamIsCapturing, 10000, cuStreamIsCapturing_ptsz),
    ENTRY(cuEventCreate, 2000, cuEventCreate),
    ENTRY(cuEventDestroy, 4000, cuEventDestroy_v2),
    ENTRY(cuEventRecord, 2000, cuEventRecord),
    ENTRY(cuEventRecord, 7000, cuEventRecord_ptsz),
    ENTRY(cuEventQuery, 2000, cuEventQuery),
    ENTRY(cuEventSynchronize, 2000, cuEventSynchronize),
    ENTRY(cuEventElapsedTime, 2000, cuEventElapsedTime),
    ENTRY(cuEventElapsedTime, 12080, cuEventElapsedTime_v2),
    ENTRY(cuMemHostAlloc, 2020, cuMemHostAlloc),
    ENTRY(cuMemFreeHost, 2000, cuMemFreeHost),
    ENTRY(cuMemHostRegister, 6050, cuMemHostRegister_v2),
    ENTRY(cuMemHostUnregister, 4000, cuMemHostUnregister),
    ENTRY(cuMemGetAddressRange, 3020, cuMemGetAddressRange_v2),
    ENTRY(cuPointerGetAttribute, 4000, cuPointerGetAttribute),
    ENTRY(cuPointerGetAttributes, 7000, cuPointerGetAttributes),
    ENTRY(cuMemcpy, 4000, cuMemcpy),
    ENTRY(cuMemcpy, 7000, cuMemcpy_ptds),
    ENTRY(cuMemcpyAsync, 4000, cuMemcpyAsync),
    ENTRY(cuMemcpyAsync, 7000, cuMemcpyAsync_ptsz),
    ENTRY(cuMemcpyDtoDAsync, 3020, cuMemcpyDtoDAsync_v2),
    ENTRY(cuMemcpyDtoDAsync, 7000, cuMemcpyDtoDAsync_v2_ptsz),
    ENTRY(cuMemsetD8Async, 3020, cuMemsetD8Async),
    ENTRY(cuMemsetD8Async, 7000, cuMemsetD8Async_ptsz),
    ENTRY(cuMemsetD32Async, 3020, cuMemsetD32Async),
    ENTRY(cuMemsetD32Async, 7000, cuMemsetD32Async_ptsz),
    ENTRY(cuStreamWriteValue32, 11070, cuStreamWriteValue32_v2),
    ENTRY(cuStreamWriteValue32, 11070, cuStreamWriteValue32_v2_ptsz),
    ENTRY(cuMemGetAllocationGranularity, 10020, cuMemGetAllocationGranularity),
    ENTRY(cuMemAddressReserve, 10020, cuMemAddressReserve),
    ENTRY(cuMemAddressFree, 10020, cuMemAddressFree),
    ENTRY(cuMemCreate, 10020, cuMemCreate),
    ENTRY(cuMemRelease, 10020, cuMemRelease),
    ENTRY(cuMemGetAllocationPropertiesFromHandle, 10020, cuMemGetAllocationPropertiesFromHandle),
    ENTRY(cuMemMap, 10020, cuMemMap),
    ENTRY(cuMemUnmap, 10020, cuMemUnmap),
    ENTRY(cuMemSetAccess, 10020, cuMemSetAccess),
    ENTRY(cuMemGetAccess, 10020, cuMemGetAccess),
    ENTRY(cuMemExportToShareableHandle, 10020, cuMemExportToShareableHandle),
    ENTRY(cuMemImportFromShareableHandle, 10020, cuMemImportFromShareableHandle),
    ENTRY(cuMemRetainAllocationHandle, 11000, cuMemRetainAllocationHandle),
    ENTRY(cuFuncSetAttribute, 9000, cuFuncSetAttribute),
    ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050,
          cuOccupancyMaxActiveBlocksPerMultiprocessor),
    ENTRY(cuLaunchKernelEx, 11060, cuLaunchKernelEx),
    ENTRY(cuLaunchKernelEx, 11060, cuLaunchKernelEx_ptsz),
    ENTRY(cuLaunchHostFunc, 10000, cuLaunchHostFunc),
    ENTRY(cuLaunchHostFunc, 10000, cuLaunchHostFunc_ptsz),
    ENTRY(cuStreamAddCallback, 5000, cuStreamAddCallback),
    ENTRY(cuStreamAddCallback, 7000, cuStreamAddCallback_ptsz),
    ENTRY(cuStreamCreateWithPriority, 5050, cuStreamCreateWithPriority),
    ENTRY(cuCtxGetStreamPriorityRange, 5050, cuCtxGetStreamPriorityRange),
    ENTRY(cuStreamGetPriority, 5050, cuStreamGetPriority),
    ENTRY(cuStreamGetPriority, 7000, cuStreamGetPriority_ptsz),
    ENTRY(cuStreamBeginCapture, 10010, cuStreamBeginCapture_v2),
    ENTRY(cuStreamBeginCapture, 10010, cuStreamBeginCapture_v2_ptsz),
    ENTRY(cuStreamBeginCaptureToGraph, 12030, cuStreamBeginCaptureToGraph),
    ENTRY(cuStreamBeginCaptureToGraph, 12030, cuStreamBeginCaptureToGraph_ptsz),
    ENTRY(cuStreamEndCapture, 10000, cuStreamEndCapture),
    ENTRY(cuStreamEndCapture, 10000, cuStreamEndCapture_ptsz),
    ENTRY(cuStreamGetCaptureInfo, 12030, cuStreamGetCaptureInfo_v3),
    ENTRY(cuStreamGetCaptureInfo, 12030, cuStreamGetCaptureInfo_v3_ptsz),
    ENTRY(cuStreamUpdateCaptureDependencies, 12030, cuStreamUpdateCaptureDependencies_v2),
    ENTRY(cuStreamUpdateCaptureDependencies, 12030, cuStreamUpdateCaptureDependencies_v2_ptsz),
    ENTRY(cuThreadExchangeStreamCaptureMode, 10010, cuThreadExchangeStreamCaptureMode),
    ENTRY(cuGraphCreate, 10000, cuGraphCreate),
    ENTRY(cuGraphClone, 10000, cuGraphClone),
    ENTRY(cuGraphDestroy, 10000, cuGraphDestroy),
    ENTRY(cuGraphAddChildGraphNode, 10000, cuGraphAddChildGraphNode),
    ENTRY(cuGraphGetNodes, 10000, cuGraphGetNodes),
    ENTRY(cuGraphNodeGetType, 10000, cuGraphNodeGetType),
    ENTRY(cuGraphExecDestroy, 10000, cuGraphExecDestroy),
    ENTRY(cuGraphAddNode, 12030, cuGraphAddNode_v2),
    ENTRY(cuGraphAddKernelNode, 12000, cuGraphAddKernelNode_v2),
    ENTRY(cuGraphConditionalHandleCreate, 12030, cuGraphConditionalHandleCreate),
    ENTRY(cuGraphInstantiateWithFlags, 11040, cuGraphInstantiateWithFlags),
    ENTRY(cuGraphExecUpdate, 12000, cuGraphExecUpdate_v2),
    ENTRY(cuGraphExecKernelNodeSetParams, 12000, cuGraphExecKernelNodeSetParams_v2),
    ENTRY(cuGraphLaunch, 10000, cuGraphLaunch),
    ENTRY(cuGraphLaunch, 10000, cuGraphLaunch_ptsz),
};
#undef ENTRY

CUresult look_up(const char* name, void** address, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* outcome) {
  if (!name || !address || version > settings().driver_version ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  auto found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  *address = nullptr;
  for (const Entry& entry : kEntries) {
    // An old driver has never heard of what came after it.
    if (entry.name != name || entry.since_version > settings().driver_version) continue;
    if (entry.since_version <= version && (per_thread || !entry.per_thread())) {
      *address = settings().hides_addresses ? entry.unexported_address : entry.address;
    }
    found = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  if (outcome) *outcome = found;
  return CUDA_SUCCESS;
}

// The first version has no outcome to set, so a name that it cannot find is a failure.
CUresult look_up_or_fail(const char* name, void** address, int version, cuuint64_t flags) {
  if (CUresult status = look_up(name, address, version, flags, nullptr)) return status;
  return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

}  // namespace

DRIVER_FUNCTION(cuGetProcAddress, (const char* name, void** address, int version, cuuint64_t flags),
                kNothing, look_up_or_fail(name, address, version, flags))
DRIVER_FUNCTION(cuGetProcAddress_v2,
                (const char* name, void** address, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* outcome),
                kNothing, look_up(name, address, version, flags, outcome))
