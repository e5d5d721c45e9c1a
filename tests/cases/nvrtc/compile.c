// Compiles a kernel with the real NVRTC, and keeps its log to itself. The arguments are options.
//
// uses: toolkit
// build: -lnvrtc
//
// [healthy]
// args: -DGAIN=2
// verdict: no_gpu_fault
// findings: 0
//
// [undefined-name]
// exit: 1
// verdict: fault
// findings: 1
// rule: nvrtc-build-error
// confidence: confirmed
// culprit: nvrtcCompileProgram
// message has: "GAIN" is undefined
// report has: samples[i] *= GAIN;
//
// [missing-header]
// args: -DGAIN=2 -DWITH_WINDOW
// exit: 1
// verdict: fault
// findings: 1
// rule: nvrtc-include-missing
// culprit: nvrtcCompileProgram
// message has: hann_window.cuh
//
// [dropped-architecture]
// args: -DGAIN=2 --gpu-architecture=compute_35
// exit: 1
// verdict: fault
// findings: 1
// rule: nvrtc-architecture-unsupported
// culprit: nvrtcCompileProgram
// message has: compute_35
//
// [unknown-option]
// args: -DGAIN=2 --fast-maths
// exit: 1
// verdict: fault
// findings: 1
// rule: nvrtc-option-invalid
// culprit: nvrtcCompileProgram
// message has: --fast-maths
#include <nvrtc.h>
#include <stdio.h>

static const char kSource[] =
    "#ifdef WITH_WINDOW\n"
    "#include \"hann_window.cuh\"\n"
    "#endif\n"
    "extern \"C\" __global__ void amplify(float* samples) {\n"
    "  const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "  samples[i] *= GAIN;\n"
    "}\n";

int main(int argc, const char** argv) {
  nvrtcProgram program;
  if (nvrtcCreateProgram(&program, kSource, "amplify.cu", 0, NULL, NULL)) return 2;
  const nvrtcResult result = nvrtcCompileProgram(program, argc - 1, argv + 1);
  if (result != NVRTC_SUCCESS) fputs("the filter is not available\n", stderr);
  nvrtcDestroyProgram(&program);
  return result != NVRTC_SUCCESS;
}
