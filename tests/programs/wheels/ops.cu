// Operations as a framework writes them: one kernel template, and a functor for each.
#include <cuda.h>
#include <dlfcn.h>

namespace framework::native::elementwise_operations {

template <class Element>
struct Multiply {};
// The stand-in driver faults in a kernel that has "fault" in its name.
template <class Element>
struct GatherOrDefault {};

template <int kWidth, class Functor>
__global__ void vectorized_kernel(Functor /*functor*/) {}

template <class Functor>
int launch(int threads) {
  vectorized_kernel<4><<<1, threads>>>(Functor());
  return cudaGetLastError();
}

}  // namespace framework::native::elementwise_operations

using namespace framework::native::elementwise_operations;

extern "C" {

int start() { return cudaFree(nullptr); }
int multiply(int threads) { return launch<Multiply<float>>(threads); }
int gather(int threads) { return launch<GatherOrDefault<double>>(threads); }
int finish() { return cudaDeviceSynchronize(); }

// What a runtime that loads lazily meets, in a module with nothing for this GPU.
int look_up() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto* load = reinterpret_cast<decltype(cuModuleLoadData)*>(dlsym(driver, "cuModuleLoadData"));
  auto* find =
      reinterpret_cast<decltype(cuModuleGetFunction)*>(dlsym(driver, "cuModuleGetFunction"));
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  load(&module, ".version 7.0\n.target sm_50\n.entry other()");
  return find(&function, module, "vectorized_kernel");
}
}
