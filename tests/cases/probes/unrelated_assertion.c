// An assertion about the program's settings fails after a helper's probe did. What the variable is
// called must not matter.
//
// uses: toolkit no-driver
// build: -lcudart
// exit: SIGABRT
// verdict: no_gpu_fault
// findings: 0
// leads has: driver
//
// [epochs]
// build: -DSETTING=epochs
//
// [num_epochs]
// build: -DSETTING=num_epochs
// run has: num_epochs > 0
//
// [count]
// build: -DSETTING=count
//
// [status_interval]
// build: -DSETTING=status_interval
#include <assert.h>
#include <cuda_runtime_api.h>
#include <stdio.h>

// Expands its argument before assert quotes it.
#define REQUIRE(condition) assert(condition)

static int has_accelerator(void) {
  int found = 0;
  return cudaGetDeviceCount(&found) == cudaSuccess && found > 0;
}

static void train(int SETTING, int is_accelerated) {
  REQUIRE(SETTING > 0);
  printf("training %s\n", is_accelerated ? "quickly" : "slowly");
}

int main(int argc, char** argv) {
  train(argc - 1, has_accelerator());
  return 0;
}
