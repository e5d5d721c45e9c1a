// Failures become exceptions, in PyTorch's words.
#pragma once

#include <nccl.h>

#include <stdexcept>
#include <string>

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

inline void check(ncclResult_t status) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw std::runtime_error(std::string("NCCL error: ") + ncclGetErrorString(status) +
                           "\nLast error:\n" + ncclGetLastError(nullptr));
}

inline bool has_happened(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status != cudaErrorNotReady) check(status);
  return status == cudaSuccess;
}
