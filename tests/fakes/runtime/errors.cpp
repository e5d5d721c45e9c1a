// The stand-in runtime's statuses, following driver_types.h before and after release 10.1.
#include "runtime.h"

using namespace fake_cudart;

namespace {

struct Error {
  int status;
  int before_10_1;
  const char* name;
  const char* text;
};

constexpr Error kErrors[] = {
    {0, 0, "cudaSuccess", "no error"},
    {1, 11, "cudaErrorInvalidValue", "invalid argument"},
    {2, 2, "cudaErrorMemoryAllocation", "out of memory"},
    {3, 3, "cudaErrorInitializationError", "initialization error"},
    {9, 9, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
    {12, 12, "cudaErrorInvalidPitchValue", "invalid pitch argument"},
    {21, 21, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"},
    {35, 35, "cudaErrorInsufficientDriver",
     "CUDA driver version is insufficient for CUDA runtime version"},
    {36, 71, "cudaErrorCallRequiresNewerDriver",
     "API call is not supported in the installed CUDA driver"},
    {46, 46, "cudaErrorDevicesUnavailable", "CUDA-capable device(s) is/are busy or unavailable"},
    {52, 1, "cudaErrorMissingConfiguration", "__global__ function call is not configured"},
    {98, 8, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {100, 38, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {101, 10, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {209, 48, "cudaErrorNoKernelImageForDevice",
     "no kernel image is available for execution on the device"},
    {218, 78, "cudaErrorInvalidPtx", "a PTX JIT compilation failed"},
    {222, 78, "cudaErrorUnsupportedPtxVersion",
     "the provided PTX was compiled with an unsupported toolchain."},
    {400, 33, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {600, 34, "cudaErrorNotReady", "device not ready"},
    {700, 77, "cudaErrorIllegalAddress", "an illegal memory access was encountered"},
    {701, 7, "cudaErrorLaunchOutOfResources", "too many resources requested for launch"},
    {702, 6, "cudaErrorLaunchTimeout", "the launch timed out and was terminated"},
    {710, 59, "cudaErrorAssert", "device-side assert triggered"},
    {719, 4, "cudaErrorLaunchFailure", "unspecified launch failure"},
    {803, 803, "cudaErrorSystemDriverMismatch",
     "system has unsupported display driver / cuda driver combination"},
    {804, 804, "cudaErrorCompatNotSupportedOnDevice",
     "forward compatibility was attempted on non supported HW"},
    {900, 900, "cudaErrorStreamCaptureUnsupported",
     "operation not permitted when stream is capturing"},
    {901, 901, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture"},
    {906, 906, "cudaErrorStreamCaptureImplicit",
     "operation would make the legacy stream depend on a capturing blocking stream"},
    {910, 910, "cudaErrorGraphExecUpdateFailure",
     "the graph update was not performed because it included changes which violated constraints "
     "specific to instantiated graph update"},
    {999, 30, "cudaErrorUnknown", "unknown error"},
};

int number_of(const Error& error) { return kRelease < 10010 ? error.before_10_1 : error.status; }

const char* describe(int status, const char* Error::* field) {
  for (const Error& error : kErrors) {
    if (number_of(error) == status) return error.*field;
  }
  return "unrecognized error code";
}

}  // namespace

int fake_cudart::status_of_this_release(int status) {
  for (const Error& error : kErrors) {
    if (error.status == status) return number_of(error);
  }
  return status;
}

RUNTIME_EXPORT const char* cudaGetErrorName(int status) { return describe(status, &Error::name); }
RUNTIME_EXPORT const char* cudaGetErrorString(int status) { return describe(status, &Error::text); }
