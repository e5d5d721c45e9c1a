// A worker thread never makes the context current, so its different calls all fail alike.
//
// uses: stand-ins
// build: -lcuda
// verdict: fault
// findings: 1
// rule: cuda-no-current-context
#include <cuda.h>
#include <pthread.h>

static void* prepare(void* unused) {
  CUdeviceptr levels[4];
  CUmodule module;
  for (int level = 0; level < 4; level++) cuMemAlloc(&levels[level], (1 << 20) >> level);
  cuModuleLoadData(&module, "pyramid");
  return unused;
}

int main(void) {
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
  pthread_t worker;
  pthread_create(&worker, NULL, prepare, NULL);
  pthread_join(worker, NULL);
  return cuCtxSynchronize();
}
