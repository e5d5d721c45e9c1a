// The stand-in driver's names and texts for statuses, following cuda.h. It has every name, and
// the texts of the statuses that tests are likely to meet.
#include "driver.h"

using namespace fake_cuda;

namespace {

struct Error {
  CUresult status;
  const char* name;
  const char* text;
};

#define NAMED(status) status, #status
constexpr Error kErrors[] = {
    {NAMED(CUDA_SUCCESS), "no error"},
    {NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(CUDA_ERROR_OUT_OF_MEMORY), "out of memory"},
    {NAMED(CUDA_ERROR_NOT_INITIALIZED), "initialization error"},
    {NAMED(CUDA_ERROR_NO_DEVICE), "no CUDA-capable device is detected"},
    {NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {NAMED(CUDA_ERROR_INVALID_CONTEXT), "invalid device context"},
    {NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
     "no kernel image is available for execution on the device"},
    {NAMED(CUDA_ERROR_FILE_NOT_FOUND), "file not found"},
    {NAMED(CUDA_ERROR_INVALID_HANDLE), "invalid resource handle"},
    {NAMED(CUDA_ERROR_NOT_FOUND), "named symbol not found"},
    {NAMED(CUDA_ERROR_NOT_READY), "device not ready"},
    {NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), "an illegal memory access was encountered"},
    {NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED), "context is destroyed"},
    {NAMED(CUDA_ERROR_ASSERT), "device-side assert triggered"},
    {NAMED(CUDA_ERROR_NOT_SUPPORTED), "operation not supported"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
     "operation not permitted when stream is capturing"},
    {NAMED(CUDA_ERROR_UNKNOWN), "unknown error"},
#include "driver_statuses.inc"
};
#undef NAMED

CUresult describe(CUresult status, const char* Error::* field, const char** place) {
  for (const Error& error : kErrors) {
    if (error.status == status) return answer(place, error.*field);
  }
  answer(place, nullptr);
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

DRIVER_FUNCTION(cuGetErrorName, (CUresult status, const char** name), kNothing,
                describe(status, &Error::name, name))
DRIVER_FUNCTION(cuGetErrorString, (CUresult status, const char** text), kNothing,
                describe(status, &Error::text, text))
