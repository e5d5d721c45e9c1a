// nvcc links the runtime statically, so CUPTI announces its calls. The caller is still the program.
//
// uses: stand-ins
// build: -lcudart_static
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-allocation-exceeds-device
// culprit: cudaMalloc
// line: the grid
// message lacks: libcupti | closed
// report lacks: stack: libcupti | stack: libcuda.so
#include <stdio.h>

__global__ void clear(float* cells) { cells[blockIdx.x * blockDim.x + threadIdx.x] = 0; }

int main() {
  const size_t side = 4096;
  float* cells = nullptr;
  const cudaError_t status = cudaMalloc(&cells, side * side * side * sizeof(float));  // the grid
  if (status != cudaSuccess) {
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    return 1;
  }
  clear<<<side, 256>>>(cells);
  return cudaDeviceSynchronize();
}
