// An optional plugin is absent, and so is the one library that the program cannot do without.
//
// uses: stand-ins
// build: -lcudart -ldl
// exit: 1
// verdict: fault
// findings: 1
// rule: library-missing
// message has: libnvinfer.so.10
// message lacks: libnccl-env
// help lacks: libnccl-env
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int has_network_plugin(void) { return dlopen("libnccl-env.so", RTLD_NOW) != NULL; }

static void load_engine(void) {
  if (dlopen("libnvinfer.so.10", RTLD_NOW)) return;
  fprintf(stderr, "cannot start: %s\n", dlerror());
  exit(1);
}

int main(void) {
  if (cudaSetDevice(0) != cudaSuccess) return 2;
  const int is_distributed = has_network_plugin();
  load_engine();
  printf("TensorRT is installed%s\n", is_distributed ? ", and so is NCCL's plugin" : "");
  return 77;
}
