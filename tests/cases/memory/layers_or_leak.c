// As darknet does, every layer gets its buffers through one wrapper. A network that does not fit
// is no leak, however many buffers one line made. A buffer that each step forgets is one.
//
// uses: stand-ins
// build: -lcudart
// env: FAKE_CUDA_MEMORY=1073741824
//
// [too-deep]
// args: 50 frees
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-out-of-memory
// message lacks: looks like a leak | in device_array
// message has: in add_layer
//
// [forgetful]
// args: 4 forgets
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-memory-leak
// message has: in train_step
//
// [healthy]
// args: 4 frees
// verdict: no_gpu_fault
// findings: 0
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMib = 1 << 20 };

static void update_weights(void) {}
void __cudaRegisterFunction(void* binary, const void* stub, const char*, const char* name);

static void* device_array(size_t size_bytes) {
  void* array = NULL;
  const cudaError_t status = cudaMalloc(&array, size_bytes);
  if (status == cudaSuccess) return array;
  fprintf(stderr, "CUDA Error: %s\n", cudaGetErrorString(status));
  exit(1);
}

static void* add_layer(void) {
  device_array(8 * kMib);
  return device_array(32 * kMib);
}

static void train_step(void* output, int frees) {
  const dim3 one = {1, 1, 1};
  float loss = 0;
  void* batch = device_array(16 * kMib);
  cudaMemcpy(batch, &loss, sizeof loss, cudaMemcpyHostToDevice);
  cudaLaunchKernel(update_weights, one, one, NULL, 0, NULL);
  cudaMemcpy(&loss, output, sizeof loss, cudaMemcpyDeviceToHost);
  if (frees) cudaFree(batch);
}

int main(int count, char** words) {
  void* output = NULL;
  __cudaRegisterFunction(NULL, update_weights, NULL, "update_weights");
  for (int layer = 0; layer < atoi(words[1]); layer++) output = add_layer();
  for (int step = 0; step < 100; step++) train_step(output, strcmp(words[2], "frees") == 0);
}
