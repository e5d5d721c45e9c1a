// As llama.cpp's pool does, it releases each handle as soon as it is mapped. The memory is held
// until it is unmapped too, and memory on the host is not the GPU's.
//
// uses: stand-ins
// build: -lcuda
// env: FAKE_CUDA_MEMORY=1073741824
//
// [outgrown]
// args: keep
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-out-of-memory
// culprit: cuMemCreate
// message has: held 1,048,576,000 bytes
// message lacks: other processes | held no
//
// [crowded-out]
// args: spill
// env: FAKE_CUDA_OTHERS_MEMORY=950000000
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-memory-held-elsewhere
//
// [unmapped]
// args: unmap
// verdict: no_gpu_fault
// findings: 0
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t kPartBytes = 200 << 20;

static void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  fprintf(stderr, "CUDA error %d\n", status);
  exit(1);
}

static void grow(CUdeviceptr end, CUmemLocationType location) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {location, 0}};
  const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  check(cuMemCreate(&handle, kPartBytes, &properties, 0));
  check(cuMemMap(end, kPartBytes, 0, handle, 0));
  check(cuMemRelease(handle));
  check(cuMemSetAccess(end, kPartBytes, &access, 1));
  check(cuMemsetD8(end, 0, 64));
}

int main(int count, char** words) {
  CUcontext context;
  CUdeviceptr pool;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuMemAddressReserve(&pool, (size_t)32 << 30, 0, 0, 0));
  for (int part = 0; part < 8; part++) {
    const int is_on_host = strcmp(words[1], "spill") == 0 && part < 5;
    const CUdeviceptr end = pool + part * kPartBytes;
    grow(end, is_on_host ? CU_MEM_LOCATION_TYPE_HOST_NUMA : CU_MEM_LOCATION_TYPE_DEVICE);
    if (strcmp(words[1], "unmap") == 0) check(cuMemUnmap(end, kPartBytes));
  }
}
