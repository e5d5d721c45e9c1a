// The model's 40 GiB are refused and the status is ignored. Sixteen bytes for a counter, on another
// thread and device, are no retry of that; a smaller model on the same thread is.
//
// uses: stand-ins
// build: -lcudart
// env: FAKE_CUDA_DEVICES=2
//
// [ignored]
// verdict: fault
// findings: 1
// rule: cuda-allocation-exceeds-device
// culprit: cudaMalloc
// line: the model
//
// [retried]
// args: quantise
// verdict: no_gpu_fault
// findings: 0
#include <cuda_runtime_api.h>
#include <pthread.h>

static void* monitor(void* counter) {
  cudaSetDevice(1);
  cudaMalloc(counter, 16);
  return NULL;
}

int main(int argc, char** argv) {
  void* weights = NULL;
  void* counter = NULL;
  cudaSetDevice(0);
  cudaMalloc(&weights, (size_t)40 << 30);  // the model
  if (!weights && argc > 1) cudaMalloc(&weights, (size_t)5 << 30);

  pthread_t thread;
  pthread_create(&thread, NULL, monitor, &counter);
  pthread_join(thread, NULL);
  return cudaDeviceSynchronize();
}
