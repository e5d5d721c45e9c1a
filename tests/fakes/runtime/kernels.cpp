// The stand-in runtime's kernels, following crt/host_runtime.h: registration as nvcc emits it, and
// launches. A kernel's image goes to the driver at its first launch, as with lazy loading.
#include <map>
#include <string>
#include <vector>

#include "runtime.h"

using namespace fake_cudart;

struct Dim3 {
  unsigned x, y, z;
};

struct FatBinary {
  int magic;
  int version;
  const void* image;
};

struct Configuration {
  Dim3 grid;
  Dim3 block;
  size_t shared_bytes;
  Stream stream;
};

struct KernelNode {
  void* function;
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes;
  void **arguments, **extra;
};

namespace {

struct Kernel {
  const FatBinary* binary = nullptr;
  std::string name;
  std::map<int, void*> function_by_device;
};

// By host stub, and by the handle that __cudaGetKernel gives, which is the Kernel's address.
auto& kernels() { return immortal<std::map<const void*, Kernel*>>(); }

thread_local std::vector<Configuration> configurations;

int find_function(const void* stub_or_handle, void*& function) {
  const auto found = kernels().find(stub_or_handle);
  if (found == kernels().end()) return kInvalidDeviceFunction;
  Kernel& kernel = *found->second;
  void*& known = kernel.function_by_device[current_device()];
  if (!known) {
    void* module = nullptr;
    const void* image = kernel.binary ? kernel.binary->image : "";
    if (int status = driver("cuModuleLoadData", &module, image)) return status;
    if (int status = driver("cuModuleGetFunction", &known, module, kernel.name.c_str()))
      return status;
  }
  function = known;
  return kSuccess;
}

// The numbers are those of CUdevice_attribute and CUfunction_attribute.
size_t device_limit(int attribute) {
  static auto& limits = *new std::map<int, int>;
  int& limit = limits[attribute];
  if (limit == 0) driver("cuDeviceGetAttribute", &limit, attribute, current_device());
  return limit;
}

int kernel_attribute(void* function, int attribute) {
  int value = 0;
  driver("cuFuncGetAttribute", &value, attribute, function);
  return value;
}

bool within(Dim3 sizes, int attribute) {
  for (const unsigned size : {sizes.x, sizes.y, sizes.z}) {
    if (size == 0 || size > device_limit(attribute++)) return false;
  }
  return true;
}

int launch(const void* kernel, const Configuration& with, void** arguments) {
  void* function = nullptr;
  if (int status = find_function(kernel, function)) return status;
  const size_t threads = size_t{with.block.x} * with.block.y * with.block.z;
  if (!within(with.block, 2) || !within(with.grid, 5) || threads > device_limit(1)) {
    return kInvalidConfiguration;
  }
  if (with.shared_bytes > device_limit(97)) return kInvalidValue;
  return driver("cuLaunchKernel", function, with.grid.x, with.grid.y, with.grid.z, with.block.x,
                with.block.y, with.block.z, static_cast<unsigned>(with.shared_bytes), with.stream,
                arguments, static_cast<void**>(nullptr));
}

// Calls a function of the driver that takes the kernel first.
template <typename... Arguments>
int with_function(const char* name, const void* kernel, Arguments... arguments) {
  void* function = nullptr;
  const int status = find_function(kernel, function);
  return status ? status : driver(name, function, arguments...);
}

int get_occupancy(int* blocks, const void* kernel, int threads, size_t shared_bytes) {
  void* function = nullptr;
  if (int status = find_function(kernel, function)) return status;
  return driver("cuOccupancyMaxActiveBlocksPerMultiprocessor", blocks, function, threads,
                shared_bytes);
}

int add_kernel_node(void* node, void* graph, void* after, size_t count, const KernelNode* with) {
  if (!with) return kInvalidValue;
  struct {
    KernelNode common;
    void *kernel, *context;
  } for_driver{*with, nullptr, nullptr};
  if (int status = find_function(with->function, for_driver.common.function)) return status;
  return driver("cuGraphAddKernelNode_v2", node, graph, after, count, &for_driver);
}

int pop(Configuration& configuration) {
  if (configurations.empty()) return kMissingConfiguration;
  configuration = configurations.back();
  configurations.pop_back();
  return kSuccess;
}

int launch_as_configured(const void* kernel) {
  Configuration with{};
  const int status = pop(with);
  return status ? status : launch(kernel, with, nullptr);
}

// The fields that every release has.
struct KernelAttributes {
  size_t shared_bytes, constant_bytes, local_bytes;
  int max_threads, registers, ptx_version, binary_version;
};

int get_attributes(KernelAttributes* attributes, const void* kernel) {
  void* function = nullptr;
  if (int status = find_function(kernel, function)) return status;
  const auto of = [&](int attribute) { return kernel_attribute(function, attribute); };
  const auto bytes = [&](int attribute) { return static_cast<size_t>(of(attribute)); };
  return answer(attributes,
                KernelAttributes{bytes(1), bytes(2), bytes(3), of(0), of(4), of(5), of(6)});
}

}  // namespace

void fake_cudart::forget_kernels_of(int device) {
  for (const auto& [key, kernel] : kernels()) kernel->function_by_device.erase(device);
}

RUNTIME_EXPORT const FatBinary* __cudaRegisterFatBinary(const FatBinary* binary) { return binary; }
RUNTIME_EXPORT void __cudaRegisterFatBinaryEnd() {}
RUNTIME_EXPORT void __cudaUnregisterFatBinary() {}
RUNTIME_EXPORT void __cudaRegisterVar() {}
RUNTIME_EXPORT char __cudaInitModule() { return 1; }

RUNTIME_EXPORT void __cudaRegisterFunction(const FatBinary* binary, const void* stub, const char*,
                                           const char* name) {
  serve(Needs::kNothing, [&] {
    auto* kernel = new Kernel{binary, name, {}};
    kernels()[stub] = kernels()[kernel] = kernel;
    return kSuccess;
  });
}

RUNTIME_EXPORT int __cudaPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared,
                                               Stream stream) {
  configurations.push_back({grid, block, shared, stream});
  return kSuccess;
}

RUNTIME_EXPORT int __cudaPopCallConfiguration(Dim3* grid, Dim3* block, size_t* shared,
                                              Stream* stream) {
  Configuration with{};
  const int status = pop(with);
  *grid = with.grid;
  *block = with.block;
  *shared = with.shared_bytes;
  *stream = with.stream;
  return status_of_this_release(status);
}

RUNTIME_FUNCTION(__cudaGetKernel, (void** handle, const void* stub), kNothing,
                 kernels().contains(stub) ? answer(handle, kernels()[stub])
                                          : kInvalidDeviceFunction)
RUNTIME_FUNCTION_PAIR(__cudaLaunchKernel, _ptsz,
                      (const void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared,
                       Stream stream),
                      kContext, launch(kernel, {grid, block, shared, stream}, arguments))
ANNOUNCED_FUNCTION(cudaLaunchKernel,
                   (const void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared,
                    Stream stream),
                   (kernel, grid, block, arguments, shared, stream),
                   kernels().contains(kernel) ? kernels().at(kernel)->name.c_str() : nullptr,
                   launch(kernel, {grid, block, shared, stream}, arguments))
RUNTIME_FUNCTION(cudaLaunchKernel_ptsz,
                 (const void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared,
                  Stream stream),
                 kContext, launch(kernel, {grid, block, shared, stream}, arguments))
RUNTIME_FUNCTION_PAIR(cudaLaunchKernelExC, _ptsz,
                      (const Configuration* with, const void* kernel, void** arguments), kContext,
                      with ? launch(kernel, *with, arguments) : kInvalidValue)
RUNTIME_FUNCTION(cudaFuncGetAttributes, (KernelAttributes * attributes, const void* kernel),
                 kContext, get_attributes(attributes, kernel))
RUNTIME_FUNCTION(cudaFuncSetAttribute, (const void* kernel, int attribute, int value), kContext,
                 with_function("cuFuncSetAttribute", kernel, attribute, value))
RUNTIME_FUNCTION_PAIR(cudaOccupancyMaxActiveBlocksPerMultiprocessor, WithFlags,
                      (int* blocks, const void* kernel, int threads, size_t shared), kContext,
                      get_occupancy(blocks, kernel, threads, shared))
RUNTIME_FUNCTION(cudaGraphAddKernelNode,
                 (void* node, void* graph, void* after, size_t count, const KernelNode* with),
                 kContext, add_kernel_node(node, graph, after, count, with))

// How `<<<>>>` was compiled before 9.2.
RUNTIME_FUNCTION(cudaConfigureCall, (Dim3 grid, Dim3 block, size_t shared, Stream stream), kNothing,
                 __cudaPushCallConfiguration(grid, block, shared, stream))
RUNTIME_FUNCTION(cudaSetupArgument, (const void*, size_t, size_t), kNothing, kSuccess)
RUNTIME_FUNCTION_PAIR(cudaLaunch, _ptsz, (const void* kernel), kContext,
                      launch_as_configured(kernel))
