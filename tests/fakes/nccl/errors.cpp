// The stand-in NCCL's errors, in the real one's words.
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "library.h"

namespace {

// As in the real one, there is one for the whole process.
char last_error[1024];
std::mutex last_error_mutex;

}  // namespace

ncclResult_t fake_nccl::fail(ncclResult_t status, const char* format, ...) {
  const std::lock_guard lock(last_error_mutex);
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  return status;
}

ncclResult_t fake_nccl::check_cuda(CUresult status) {
  if (status == CUDA_SUCCESS) return ncclSuccess;
  const char* text = "unknown error";
  cuGetErrorString(status, &text);
  return fail(ncclUnhandledCudaError, "Cuda failure %d '%s'", status, text);
}

ncclResult_t fake_nccl::check_pointer(const void* pointer, const char* function,
                                      const char* argument) {
  if (pointer) return ncclSuccess;
  return fail(ncclInvalidArgument, "%s : %s argument is NULL", function, argument);
}

ncclResult_t fake_nccl::check_open(ncclComm_t comm, const char* function) {
  if (ncclResult_t status = check_pointer(comm, function, "comm")) return status;
  if (!comm->is_closed) return ncclSuccess;
  return fail(ncclInvalidArgument, "Error: corrupted comm object detected");
}

ncclResult_t fake_nccl::check_ready(ncclComm_t comm, const char* function) {
  if (ncclResult_t status = check_open(comm, function)) return status;
  if (const ncclResult_t state = comm->state; state != ncclInProgress) return state;
  return fail(ncclInvalidArgument,
              "Attempt to use communicator before the previous operation returned ncclSuccess");
}

const char* ncclGetLastError(ncclComm_t) { return last_error; }

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* kTexts[] = {
      "no error",
      "unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
      "unhandled system error (run with NCCL_DEBUG=INFO for details)",
      "internal error - please report this issue to the NCCL developers",
      "invalid argument (run with NCCL_DEBUG=WARN for details)",
      "invalid usage (run with NCCL_DEBUG=WARN for details)",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return static_cast<size_t>(result) < std::size(kTexts) ? kTexts[result] : "unknown result code";
}
