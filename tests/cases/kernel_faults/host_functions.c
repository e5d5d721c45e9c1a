// As XLA does, it runs host functions on two streams. Once both have been waited for, --sync can
// wait again. While one waits for the main thread it cannot, and the report must say so.
//
// uses: stand-ins
// build: -lcuda
// options: --sync
// env: GPUTRACE_CUPTI=off
//
// [drained]
// args: faulty_scatter drain
// exit: 1
// verdict: fault
// rule: cuda-kernel-illegal-address
// kernel: faulty_scatter
// confidence: confirmed
//
// [pending]
// args: faulty_scatter hold
// exit: 1
// verdict: fault
// rule: cuda-kernel-illegal-address
// findings.0.suspects has: faulty_scatter
// report has: host function
// report lacks: waited after each launch
//
// [healthy]
// args: scatter hold
// verdict: no_gpu_fault
// findings: 0
#include <cuda.h>
#include <semaphore.h>
#include <string.h>

static sem_t go_on;

static void wait_for_main(void* unused) { sem_wait(&go_on); }

static void release_both(void) {
  sem_post(&go_on);
  sem_post(&go_on);
}

static void launch(const char* name, CUstream stream) {
  CUmodule module;
  CUfunction kernel;
  cuModuleLoadData(&module, "kernels");
  cuModuleGetFunction(&kernel, module, name);
  cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL);
}

int main(int count, char** words) {
  CUcontext context;
  CUstream streams[2];
  sem_init(&go_on, 0, 0);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  for (int each = 0; each < 2; each++) {
    cuStreamCreate(&streams[each], CU_STREAM_NON_BLOCKING);
    cuLaunchHostFunc(streams[each], wait_for_main, NULL);
  }
  if (strcmp(words[2], "drain") == 0) {
    release_both();
    for (int each = 0; each < 2; each++) cuStreamSynchronize(streams[each]);
  }
  launch("gather", streams[0]);
  launch(words[1], streams[0]);
  release_both();
  return cuStreamSynchronize(streams[0]) != CUDA_SUCCESS;
}
