// The function that made the probe ends the program, in words that say nothing of a GPU. Neither a
// variable's name nor a delay may change that.
//
// uses: toolkit no-driver
// build: -lcudart
// verdict: fault
// findings: 1
// rule: cuda-no-driver
// culprit: cudaGetDeviceCount
// line: the probe
// help has: driver
//
// [asserts]
// args: assert
// exit: SIGABRT
//
// [exits]
// args: exit
// exit: 3
//
// [exits-after-a-while]
// args: linger
// exit: 3
#include <assert.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void die(const char* words) {
  fprintf(stderr, "%s\n", words);
  exit(3);
}

static void start_workers(const char* manner) {
  int n = 0;
  cudaGetDeviceCount(&n);  // the probe
  if (strcmp(manner, "assert") == 0) assert(n > 0);
  if (strcmp(manner, "linger") == 0) usleep(1300 * 1000);
  if (n == 0) die("cannot go on");
}

int main(int argc, char** argv) {
  start_workers(argc > 1 ? argv[1] : "exit");
  return 0;
}
