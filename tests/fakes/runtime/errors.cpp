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
    {35, 35, "cudaErrorInsufficientDriver", "the driver is too old for this runtime"},
    {36, 71, "cudaErrorCallRequiresNewerDriver", "the call needs a newer driver"},
    {46, 46, "cudaErrorDevicesUnavailable", "the devices are busy or unavailable"},
    {52, 1, "cudaErrorMissingConfiguration", "the launch is not configured"},
    {98, 8, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {100, 38, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {101, 10, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {209, 48, "cudaErrorNoKernelImageForDevice", "no kernel image is available for the device"},
    {218, 78, "cudaErrorInvalidPtx", "a PTX JIT compilation failed"},
    {222, 78, "cudaErrorUnsupportedPtxVersion", "the PTX is of an unsupported toolchain"},
    {400, 33, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {600, 34, "cudaErrorNotReady", "device not ready"},
    {700, 77, "cudaErrorIllegalAddress", "an illegal memory access was encountered"},
    {701, 7, "cudaErrorLaunchOutOfResources", "too many resources requested for launch"},
    {702, 6, "cudaErrorLaunchTimeout", "the launch timed out and was terminated"},
    {710, 59, "cudaErrorAssert", "device-side assert triggered"},
    {719, 4, "cudaErrorLaunchFailure", "unspecified launch failure"},
    {803, 803, "cudaErrorSystemDriverMismatch", "the display and CUDA drivers differ"},
    {804, 804, "cudaErrorCompatNotSupportedOnDevice", "forward compatibility is not supported"},
    {900, 900, "cudaErrorStreamCaptureUnsupported", "not permitted when a stream is capturing"},
    {901, 901, "cudaErrorStreamCaptureInvalidated", "an earlier error spoilt the capture"},
    {906, 906, "cudaErrorStreamCaptureImplicit", "the legacy stream would depend on a capture"},
    {910, 910, "cudaErrorGraphExecUpdateFailure", "the graph cannot be updated"},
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
