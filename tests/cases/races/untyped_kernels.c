// Launches kernels that have no C++ name, from arrays of arguments that lie side by side. The
// recorder cannot tell where one array ends.
//
// uses: stand-ins
// build: -lcuda
//
// [second-argument]
// args: y
// verdict: fault
// rule: cuda-race-between-streams
// message has: through argument 1
// help has: cuStreamWaitEvent
//
// [another-launchs-argument]
// args: z
// verdict: no_gpu_fault
// suspicions: 0
#include <cuda.h>

int main(int argc, char** argv) {
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CUstream streams[2];
  CUdeviceptr x, y, z;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
  cuModuleLoadData(&module, "code");
  cuModuleGetFunction(&kernel, module, "step");
  for (int index = 0; index < 2; ++index) cuStreamCreate(&streams[index], CU_STREAM_NON_BLOCKING);
  if (cuMemAlloc(&x, 4096) || cuMemAlloc(&y, 4096) || cuMemAlloc(&z, 4096)) return 2;
  void* arrays[] = {&x, &y, &z, 0};
  cuLaunchKernel(kernel, 4, 1, 1, 256, 1, 1, 0, streams[0], arrays, 0);
  cuMemsetD8Async(*argv[1] == 'y' ? y : z, 0, 4096, streams[1]);
  cuLaunchKernel(kernel, 4, 1, 1, 256, 1, 1, 0, streams[1], arrays + 2, 0);
  return cuCtxSynchronize();
}
