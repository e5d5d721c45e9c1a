// Changes or frees the host memory of an asynchronous copy, before or after it may.
//
// uses: stand-ins
// build: -lcudart -lcuda
// options: --deep
//
// [refilled-in-a-loop]
// args: loop
// verdict: fault
// findings: 1
// rule: host-memory-changed-during-copy
// confidence: confirmed
// line: the upload
// message has: 4,096 bytes
// message has: between cudaLaunchKernel
// help has: cudaStreamSynchronize
//
// [registered-and-freed]
// args: freed
// verdict: fault
// rule: host-memory-freed-during-copy
// culprit: cudaMemcpyAsync
// message has: may write its 4,096 bytes
//
// [by-another-allocators-delete]
// args: freed
// env: LD_PRELOAD=libjemalloc.so.2
// verdict: fault
// rule: host-memory-freed-during-copy
//
// [rows-and-driver]
// args: others
// verdict: fault
// findings: 2
// culprit: cudaMemcpy2DAsync
// findings.1.help has: cuStreamSynchronize
//
// [legal]
// args: legal
// verdict: no_gpu_fault
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

__global__ void store_floats(float* out, long first, long count, float value) {}

const size_t kBytes = 4096;
static cudaStream_t stream, other;
static float *pinned, *device;

static void check(int status) {
  if (status != 0) exit(1);
}

static void upload(const float* from) {
  check(cudaMemcpyAsync(device, from, kBytes, cudaMemcpyHostToDevice, stream));  // the upload
}

static void change_and_wait(float* value) {
  ++*value;
  check(cudaStreamSynchronize(stream));
}

static void do_what_is_legal() {
  static float pageable[kBytes / sizeof(float)];
  upload(pageable);
  change_and_wait(pageable);

  cudaEvent_t event;
  check(cudaEventCreate(&event));
  upload(pinned);
  check(cudaEventRecord(event, stream));
  check(cudaStreamWaitEvent(other, event));
  check(cudaStreamSynchronize(other));
  change_and_wait(pinned);

  // The default stream follows this one.
  upload(pinned);
  check(cudaMemcpy(pageable, device, 4, cudaMemcpyDeviceToHost));
  change_and_wait(pinned);

  upload(pinned);
  store_floats<<<1, 1, 0, stream>>>(pinned, 0, 1, -1.0f);
  check(cudaStreamSynchronize(stream));
  check(pinned[0] != -1.0f);

  upload(pinned);
  store_floats<<<1, 1, 0, stream>>>(device, 0, 1, -2.0f);
  check(cudaMemcpyAsync(pinned, device, kBytes, cudaMemcpyDeviceToHost, stream));
  store_floats<<<1, 1, 0, stream>>>(device, 0, 1, -3.0f);
  check(cudaStreamSynchronize(stream));

  const cudaHostFn_t fill = [](void*) { ++pinned[0]; };
  check(cudaLaunchHostFunc(stream, fill, nullptr));
  upload(pinned);
  check(cudaLaunchHostFunc(stream, fill, nullptr));
  check(cudaStreamSynchronize(stream));

  cudaGraph_t graph;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  upload(pinned);
  ++pinned[0];
  check(cudaStreamEndCapture(stream, &graph));
  change_and_wait(pinned);

  upload(pinned);
  check(cudaFreeHost(pinned));

  check(cudaMallocHost(&pinned, kBytes));
  upload(pinned);
  check(cudaDeviceReset());
}

int main(int, char** words) {
  check(cudaStreamCreate(&stream) || cudaStreamCreate(&other));
  check(cudaMalloc(&device, kBytes) || cudaMallocHost(&pinned, kBytes));
  if (strcmp(words[1], "loop") == 0) {
    for (int round = 0; round < 3; ++round) {
      pinned[100] = round;
      upload(pinned);
      store_floats<<<1, 1, 0, stream>>>(device, 0, 1, 0.5f);
    }
  } else if (strcmp(words[1], "freed") == 0) {
    char* results = new char[2 * kBytes];
    check(cudaHostRegister(results, 2 * kBytes, 0));
    check(cudaMemcpyAsync(results + kBytes, device, kBytes, cudaMemcpyDeviceToHost, stream));
    delete[] results;
  } else if (strcmp(words[1], "others") == 0) {
    check(cudaMemcpy2DAsync(device, 16, pinned, 64, 16, 4, cudaMemcpyHostToDevice, stream));
    change_and_wait(&pinned[3 * 16]);
    check(cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(device), pinned, kBytes, stream));
    change_and_wait(pinned);
  } else {
    do_what_is_legal();
  }
  return cudaDeviceSynchronize() != cudaSuccess;
}
