// Makes a trace for the viewer to be timed on: launches on the stand-in driver, with a wait after
// every hundred, and a kernel that faults at the end.
//
//   launches CALL_SITES COUNT
#include <cuda.h>

#include <string>
#include <vector>

namespace {

constexpr int kDepth = 20;

// The bits of `path` choose the stack.
[[gnu::noipa]] void launch_from(unsigned path, int depth, CUfunction kernel) {
  if (depth == 0) {
    cuLaunchKernel(kernel, 8, 1, 1, 64, 1, 1, 0, nullptr, nullptr, nullptr);
  } else if (path % 2 == 0) {
    launch_from(path / 2, depth - 1, kernel);
    asm volatile("nop");
  } else {
    launch_from(path / 2, depth - 1, kernel);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const unsigned long site_count = std::stoul(argv[1]);
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, "model");
  const auto kernel_named = [&](const std::string& name) {
    CUfunction kernel = nullptr;
    cuModuleGetFunction(&kernel, module, name.c_str());
    return kernel;
  };
  std::vector<CUfunction> kernels;
  while (kernels.size() <= site_count / 10)
    kernels.push_back(kernel_named("layer_" + std::to_string(kernels.size())));
  for (unsigned long turn = 0, count = std::stoul(argv[2]); turn < count; ++turn) {
    const auto site = static_cast<unsigned>(turn % site_count);
    launch_from(site, kDepth, kernels[site / 10]);
    if (turn % 100 == 99) cuCtxSynchronize();
  }
  launch_from(0, kDepth, kernel_named("fault"));
  return cuCtxSynchronize() == CUDA_SUCCESS ? 1 : 0;
}
