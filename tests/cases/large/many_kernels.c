// A compiler makes kernel after kernel, each with a long name. The last one faults.
//
// uses: stand-ins
// build: -lcuda
// env: GPUTRACE_CUPTI=off
// exit: 1
// rule: cuda-kernel-illegal-address
// kernel has: fault_of_the_last
// culprit: cuLaunchKernel
//
// [a-hundred-thousand]
// args: 100000
// confidence: confirmed
// report lacks: room | follows
//
// [names-past-their-room]
// args: 20000
// env: GPUTRACE_MAX_SIZE=4M
// report has: names were overwritten
//
// [after-many-that-nobody-waited-for]
// args: 10000 without-waits
// confidence: confirmed
// report lacks: room | follows
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

static int launch(const char* name) {
  CUmodule module;
  CUfunction kernel;
  return cuModuleLoadData(&module, "generated") || cuModuleGetFunction(&kernel, module, name) ||
         cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
}

int main(int argc, char** argv) {
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
  char name[400];
  for (long index = 0; index < atol(argv[1]); index++) {
    snprintf(name, sizeof name, "fused_%0300ld", index);
    if (launch(name) || (argc == 2 && cuCtxSynchronize())) return 2;
  }
  snprintf(name, sizeof name, "fault_of_the_last_%0300d", 0);
  if (cuCtxSynchronize() || launch(name)) return 2;
  return cuCtxSynchronize() != CUDA_SUCCESS;
}
