// Looks for three libraries that it can do without, as NCCL, CuPy and oneTBB do, and then uses the
// GPU. Their absence is neither a cause nor worth a warning.
//
// uses: stand-ins
// build: -lcudart -ldl
// verdict: no_gpu_fault
// findings: 0
// warnings: 0
// run lacks: libnccl-env | libcutensor | libtcm
// notes lacks: libnccl-env | libcutensor | libtcm
//
// [healthy]
//
// [unrelated-exit]
// args: /no/such/folder/result.txt
// exit: 1
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

static int load_plugins(void) {
  const char* names[] = {"libnccl-env.so", "libcutensor.so.2", "libtcm.so.1"};
  int loaded = 0;
  for (int i = 0; i < 3; i++) loaded += dlopen(names[i], RTLD_NOW) != NULL;
  return loaded;
}

int main(int argc, char** argv) {
  void* sums = NULL;
  if (cudaMalloc(&sums, 4096) != cudaSuccess || cudaMemset(sums, 0, 4096) != cudaSuccess) return 2;
  printf("%d plugins\n", load_plugins());
  if (argc > 1 && !fopen(argv[1], "w")) {
    perror(argv[1]);
    return 1;
  }
  return cudaFree(sums);
}
