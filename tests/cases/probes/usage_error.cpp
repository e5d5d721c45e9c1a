// A solver picks its back end in a constructor, on the real runtime with no driver. Then it rejects
// its command line, by returning from main or by an exception.
//
// uses: toolkit no-driver
// build: -lcudart
// verdict: no_gpu_fault
// findings: 0
// leads has: driver
// run lacks: cause:
//
// [returns]
// exit: 2
//
// [throws]
// args: many
// exit: SIGABRT
#include <cuda_runtime_api.h>

#include <cstdio>
#include <string>

class Backend {
 public:
  Backend() {
    if (cudaGetDeviceCount(&devices_) != cudaSuccess) devices_ = 0;
  }
  const char* name() const { return devices_ > 0 ? "accelerated" : "reference"; }

 private:
  int devices_ = 0;
};

int main(int argc, char** argv) {
  const Backend backend;
  if (argc != 2) {
    std::fputs("usage: solve ITERATIONS\n", stderr);
    return 2;
  }
  std::printf("%d iterations of the %s solver\n", std::stoi(argv[1]), backend.name());
}
