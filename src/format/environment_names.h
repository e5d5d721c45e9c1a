#pragma once

#include <array>
#include <string_view>

// What the recorder and the doctor both look for.
namespace gputrace::format {

// Exact names: a prefix such as CUDA_ would let in whatever secret someone filed under it.
inline constexpr std::string_view kRecordedVariables =
    "CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING CUDA_HOME "
    "CUDA_PATH "
    "CUDA_CACHE_DISABLE CUDA_CACHE_MAXSIZE CUDA_FORCE_PTX_JIT CUDA_DISABLE_PTX_JIT "
    "CUDA_INJECTION64_PATH "
    "CUDA_MPS_PIPE_DIRECTORY CUBLAS_WORKSPACE_CONFIG NVIDIA_VISIBLE_DEVICES "
    "NVIDIA_DRIVER_CAPABILITIES "
    "PYTORCH_ALLOC_CONF XLA_PYTHON_CLIENT_PREALLOCATE XLA_CLIENT_MEM_FRACTION "
    "PYTORCH_CUDA_ALLOC_CONF TF_FORCE_GPU_ALLOW_GROWTH XLA_PYTHON_CLIENT_MEM_FRACTION "
    "LD_LIBRARY_PATH "
    "LD_PRELOAD OCL_ICD_VENDORS OCL_ICD_FILENAMES OPENCL_VENDOR_PATH OPENCL_LAYERS "
    "OPENCV_OPENCL_DEVICE "
    "PYOPENCL_CTX POCL_DEVICES POCL_MAX_WORK_GROUP_SIZE POCL_MEMORY_LIMIT RUSTICL_ENABLE "
    "GPU_MAX_ALLOC_PERCENT GPUTRACE_MAX_SIZE";

inline constexpr std::string_view kDeviceNodePrefixes =
    "nvidia nvhost-gpu nvgpu dxg kfd mali galcore";

struct ContainerMark {
  char path[24];
  char kind[12];
};

inline constexpr std::array<ContainerMark, 3> kContainerMarks = {{
    {"/.dockerenv", "docker"},
    {"/run/.containerenv", "podman"},
    {"/.singularity.d", "apptainer"},
}};

}  // namespace gputrace::format
