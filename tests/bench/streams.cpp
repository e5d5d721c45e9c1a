// Makes a trace for the search for races to be timed on: a pipeline with none, on the stand-in
// driver. Each stream has its own part of three buffers and shares a fourth. Now and then one waits
// for its neighbour, and the host for all.
//
//   streams STREAMS ROUNDS
#include <cuda.h>

#include <array>
#include <string>
#include <vector>

int main(int /*argc*/, char** argv) {
  constexpr size_t kPartBytes = 256;
  std::vector<CUstream> streams(std::stoul(argv[1]));
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUevent event = nullptr;
  CUdeviceptr inputs = 0;
  CUdeviceptr outputs = 0;
  CUdeviceptr weights = 0;
  void* pinned = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, "model");
  cuModuleGetFunction(&kernel, module, "_Z5layerPKfS0_Pfi");
  cuEventCreate(&event, 0);
  for (CUstream& stream : streams) cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  for (CUdeviceptr* memory : {&inputs, &outputs, &weights})
    cuMemAlloc(memory, kPartBytes * streams.size());
  cuMemHostAlloc(&pinned, kPartBytes * streams.size(), 0);
  cuMemsetD8(weights, 0, kPartBytes * streams.size());
  cuCtxSynchronize();
  for (size_t round = 0, count = std::stoul(argv[2]); round < count; ++round) {
    const size_t index = round % streams.size();
    char* host = static_cast<char*>(pinned) + index * kPartBytes;
    CUdeviceptr input = inputs + index * kPartBytes;
    CUdeviceptr output = outputs + index * kPartBytes;
    int elements = kPartBytes / sizeof(float);
    std::array<void*, 4> arguments = {&input, &weights, &output, &elements};
    cuMemcpyHtoDAsync(input, host, kPartBytes, streams[index]);
    cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, streams[index], arguments.data(), nullptr);
    cuMemcpyDtoHAsync(host, output, kPartBytes, streams[index]);
    if (round % 7 == 0) {
      cuEventRecord(event, streams[index]);
      cuStreamWaitEvent(streams[(index + 1) % streams.size()], event, 0);
    }
    if (round % 1000 == 999) cuCtxSynchronize();
  }
  return cuCtxSynchronize() == CUDA_SUCCESS ? 0 : 1;
}
