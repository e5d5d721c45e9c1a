// The first of two conversions is refused for its block size, and never runs. The second is other
// work, however alike their names are.
//
// uses: stand-ins
// build: -lcuda
//
// [mirrored-names]
// args: float_to_half half_to_float
// verdict: fault
// findings: 1
// rule: cuda-block-too-large | cuda-block-dimension-too-large
// kernel: float_to_half
//
// [shared-prefix]
// args: layer_norm_forward layer_norm_backward
// verdict: fault
// findings: 1
// kernel: layer_norm_forward
//
// [unlike-names]
// args: pack widen
// verdict: fault
// findings: 1
// kernel: pack
//
// [same-kernel-again]
// args: float_to_half float_to_half
// verdict: no_gpu_fault
// findings: 0
#include <cuda.h>

enum { kElements = 1 << 16 };

static CUfunction find(CUmodule module, const char* name) {
  CUfunction kernel = NULL;
  cuModuleGetFunction(&kernel, module, name);
  return kernel;
}

int main(int argc, char** argv) {
  CUcontext context;
  CUmodule module;
  if (argc != 3 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuModuleLoadData(&module, "conversions")) {
    return 2;
  }
  CUfunction first = find(module, argv[1]);
  CUfunction second = find(module, argv[2]);
  cuLaunchKernel(first, kElements / 2048, 1, 1, 2048, 1, 1, 0, NULL, NULL, NULL);
  cuLaunchKernel(second, kElements / 256, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL);
  return cuCtxSynchronize();
}
