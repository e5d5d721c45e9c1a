// Checks nothing until the end, so that every call fails for the one reason.
//
// uses: toolkit no-driver
// build: -lcudart
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-no-driver
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
  static float samples[1024];
  void* input = NULL;
  void* output = NULL;
  cudaStream_t stream = NULL;
  cudaSetDevice(0);
  cudaStreamCreate(&stream);
  cudaMalloc(&input, sizeof samples);
  cudaMalloc(&output, 2 * sizeof samples);
  cudaMemcpy(input, samples, sizeof samples, cudaMemcpyHostToDevice);
  cudaMemset(output, 0, 2 * sizeof samples);
  const cudaError_t status = cudaDeviceSynchronize();
  if (status != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
