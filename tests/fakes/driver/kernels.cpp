// The stand-in driver's modules and launches, following cuda.h. An image with ".entry NAME" in its
// text, as PTX has, holds just those kernels; any other image holds every name. Launching a kernel
// that faults (see driver.h) succeeds, and then the context's later calls fail.
// Under CUDA_LAUNCH_BLOCKING the launch does too.
#include <algorithm>
#include <fstream>

#include "core_dump.h"

using namespace fake_cuda;

struct CUmod_st {
  CUcontext context;
  std::string text;
  std::map<std::string, CUfunction> functions = {};
};

struct CUfunc_st {
  CUmodule module;
  std::string name;
};

namespace {

CUresult load_image(CUmodule* module, const void* image) {
  if (!image) return CUDA_ERROR_INVALID_VALUE;
  if (CUresult status = image_status(static_cast<const char*>(image))) return status;
  return create(module, {current_context(), static_cast<const char*>(image)});
}

CUresult load_file(CUmodule* module, const char* path) {
  if (!path) return CUDA_ERROR_INVALID_VALUE;
  std::ifstream file(path);
  if (!file) return CUDA_ERROR_FILE_NOT_FOUND;
  std::string text;
  std::getline(file, text, '\0');
  return load_image(module, text.c_str());
}

CUresult unload(CUmodule module) {
  if (CUresult status = destroy(module)) return status;
  for (const auto& [name, function] : module->functions) destroy(function);
  return CUDA_SUCCESS;
}

bool holds(const std::string& text, const std::string& name) {
  if (text.find(".entry ") == text.npos) return true;
  for (const char* next : {"(", " ", "\n"}) {
    if (text.find(".entry " + name + next) != text.npos) return true;
  }
  return false;
}

CUresult get_function(CUfunction* function, CUmodule module, const char* name) {
  if (!live<CUmod_st>().contains(module)) return CUDA_ERROR_INVALID_HANDLE;
  if (!name) return CUDA_ERROR_INVALID_VALUE;
  if (!holds(module->text, name)) return CUDA_ERROR_NOT_FOUND;
  CUfunction& known = module->functions[name];
  if (!known) create(&known, {module, name});
  return answer(function, known);
}

CUresult get_name(const char** name, CUfunction function) {
  if (!live<CUfunc_st>().contains(function)) return CUDA_ERROR_INVALID_VALUE;
  return answer(name, function->name.c_str());
}

CUresult get_attribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (!live<CUfunc_st>().contains(function)) return CUDA_ERROR_INVALID_HANDLE;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return answer(value, kMaxThreadsPerBlock);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return answer(value, kMaxSharedBytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return answer(value, 32);
    default:
      return attribute < CU_FUNC_ATTRIBUTE_MAX ? answer(value, 0) : CUDA_ERROR_INVALID_VALUE;
  }
}

// From the `.param .u64` and `.param .u32` in the kernel's PTX.
CUresult get_parameter(CUfunction function, size_t index, size_t* offset, size_t* size_bytes) {
  if (!live<CUfunc_st>().contains(function)) return CUDA_ERROR_INVALID_HANDLE;
  const std::string& text = function->module->text;
  size_t at = text.find(".entry " + function->name + "(");
  const size_t end = text.find(')', at);
  *offset = *size_bytes = 0;
  for (size_t passed = 0; passed <= index; ++passed) {
    at = at < end ? text.find(".param .u", at + 1) : text.npos;
    if (at >= end) return refuse(CUDA_ERROR_INVALID_VALUE, "The parameter index is out of range");
    const size_t size = text.compare(at, 11, ".param .u64") == 0 ? 8 : 4;
    *offset = (*offset + *size_bytes + size - 1) / size * size;
    *size_bytes = size;
  }
  return CUDA_SUCCESS;
}

bool within(const unsigned (&sizes)[3], const int (&limits)[3]) {
  for (int i = 0; i < 3; i++) {
    if (sizes[i] == 0 || sizes[i] > static_cast<unsigned>(limits[i])) return false;
  }
  return true;
}

// The one kernel that does anything: store_floats(float* out, long first, long count, float value).
void store_floats(void** arguments) {
  std::fill_n(*static_cast<float**>(arguments[0]) + *static_cast<long*>(arguments[1]),
              *static_cast<long*>(arguments[2]), *static_cast<float*>(arguments[3]));
}

HasEnded end_of(CUfunction function, void** arguments) {
  if (function->name.find(settings().endless_kernel) != std::string::npos) {
    return [] { return false; };
  }
  const bool waits = arguments && function->module->text == kWaitingImage;
  return waits ? *static_cast<const HasEnded*>(arguments[0]) : nullptr;
}

CUresult launch(CUfunction function, const unsigned (&grid)[3], const unsigned (&block)[3],
                unsigned shared_bytes, CUstream stream, void** arguments = nullptr) {
  Action action;
  if (CUresult status = prepare_launch(function, grid, block, shared_bytes, action)) return status;
  if (arguments && function->name.find("store_floats") != std::string::npos)
    store_floats(arguments);
  return submit(stream, CU_GRAPH_NODE_TYPE_KERNEL, action, end_of(function, arguments));
}

CUresult launch(const CUlaunchConfig* with, CUfunction function) {
  if (!with) return CUDA_ERROR_INVALID_VALUE;
  return launch(function, {with->gridDimX, with->gridDimY, with->gridDimZ},
                {with->blockDimX, with->blockDimY, with->blockDimZ}, with->sharedMemBytes,
                with->hStream);
}

CUresult check(CUfunction function) {
  return live<CUfunc_st>().contains(function) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

CUresult fake_cuda::prepare_launch(CUfunction function, const unsigned (&grid)[3],
                                   const unsigned (&block)[3], unsigned shared_bytes,
                                   Action& action) {
  if (check(function) || function->module->context != current_context()) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (!within(grid, kMaxGrid) || !within(block, kMaxBlock) ||
      block[0] * block[1] * block[2] > kMaxThreadsPerBlock || shared_bytes > kMaxSharedBytes) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "The launch exceeds the limits of the device");
  }
  action = [function](CUstream) {
    const bool faults = function->name.find(settings().faulting_kernel) != std::string::npos;
    if (faults) fault(current_context());
    report_work({Work::Kind::kKernel, 0, function->name.c_str(), !faults});
  };
  return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuModuleLoad, (CUmodule * module, const char* path), kContext,
                load_file(module, path))
DRIVER_FUNCTION(cuModuleLoadData, (CUmodule * module, const void* image), kContext,
                load_image(module, image))
DRIVER_FUNCTION(cuModuleUnload, (CUmodule module), kContext, unload(module))
DRIVER_FUNCTION(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char* name),
                kContext, get_function(function, module, name))
DRIVER_FUNCTION(cuModuleGetLoadingMode, (CUmoduleLoadingMode * mode), kInit,
                answer(mode, CU_MODULE_LAZY_LOADING))
DRIVER_FUNCTION(cuFuncGetName, (const char** name, CUfunction function), kInit,
                get_name(name, function))
DRIVER_FUNCTION(cuFuncGetAttribute,
                (int* value, CUfunction_attribute attribute, CUfunction function), kContext,
                get_attribute(value, attribute, function))
DRIVER_FUNCTION(cuFuncGetParamInfo,
                (CUfunction function, size_t index, size_t* offset, size_t* size), kContext,
                get_parameter(function, index, offset, size))
DRIVER_FUNCTION_PAIR(cuLaunchKernel, _ptsz,
                     (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      CUstream stream, void** arguments, void**),
                     kContext,
                     launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                            shared_bytes, stream, arguments))
DRIVER_FUNCTION_PAIR(cuLaunchKernelEx, _ptsz,
                     (const CUlaunchConfig* with, CUfunction function, void**, void**), kContext,
                     launch(with, function))
DRIVER_FUNCTION(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute, int), kContext,
                check(function))
DRIVER_FUNCTION(cuOccupancyMaxActiveBlocksPerMultiprocessor,
                (int* blocks, CUfunction function, int, size_t), kContext,
                check(function) ? check(function) : answer(blocks, 1))
