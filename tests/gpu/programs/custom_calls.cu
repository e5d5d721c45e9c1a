// Kernels that fault, as custom calls for XLA, whose own kernels check their bounds.
#include <assert.h>
#include <cuda_runtime.h>

__global__ void faulty_scatter(float* out) { out[(threadIdx.x + 1L) << 34] = 1; }
__global__ void check_signs(const float* in) { assert(in[threadIdx.x] < 0); }

extern "C" void address(cudaStream_t stream, float** buffers) {
  faulty_scatter<<<1, 4, 0, stream>>>(buffers[1]);
}

extern "C" void assertion(cudaStream_t stream, float** buffers) {
  check_signs<<<1, 4, 0, stream>>>(buffers[0]);
}
