// A workspace is too large for the device. So many calls follow that the trace wraps.
//
// uses: stand-ins
// build: -lcudart
// env: GPUTRACE_MAX_SIZE=1M GPUTRACE_CUPTI=off
// lost_calls not: 0
//
// [retried]
// args: retry
// verdict: no_gpu_fault
// findings: 0
//
// [retried-in-the-part-that-is-lost]
// args: retry-later
// confidence not: confirmed
//
// [ignored]
// args: ignore
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-allocation-exceeds-device
// culprit: cudaMalloc
// line: too large
#include <cuda_runtime_api.h>
#include <string.h>

static void poll(int times) {
  for (int i = 0; i < times; i++) cudaStreamQuery(NULL);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int is_ignored = strcmp(argv[1], "ignore") == 0;
  void* workspace = NULL;
  if (cudaMalloc(&workspace, (size_t)24 << 30) != cudaSuccess && !is_ignored) {  // too large
    if (strcmp(argv[1], "retry-later") == 0) poll(20000);
    if (cudaMallocManaged(&workspace, (size_t)4 << 30, cudaMemAttachGlobal)) return 2;
    cudaFree(workspace);
  }
  poll(100000);
  return is_ignored && cudaMemset(workspace, 0, 4096) != cudaSuccess;
}
