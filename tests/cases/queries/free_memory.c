// Asks how much memory is free before it has a context, and then allocates half of that zero.
//
// uses: stand-ins
// build: -lcuda
//
// [asked-too-early]
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-no-current-context
// culprit has: cuMemGetInfo
//
// [asked-again]
// args: again
// verdict: no_gpu_fault
// findings: 0
#include <cuda.h>
#include <stdio.h>

static size_t free_bytes(void) {
  size_t available = 0;
  size_t total = 0;
  cuMemGetInfo(&available, &total);
  return available;
}

int main(int argc, char** argv) {
  if (cuInit(0)) return 2;
  size_t budget_bytes = free_bytes() / 2;
  CUcontext context;
  if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
  if (argc > 1) budget_bytes = free_bytes() / 2;
  CUdeviceptr arena;
  if (cuMemAlloc(&arena, budget_bytes)) {
    fputs("no arena\n", stderr);
    return 1;
  }
  return cuMemFree(arena);
}
