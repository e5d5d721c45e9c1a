#include "diagnose/harmless.h"

#include <algorithm>

#include "read/process.h"

namespace gputrace::diagnose {
namespace {

using read::Call;
using Effect = read::Signature::Effect;
using Role = read::Signature::Role;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

}  // namespace

bool reads_last_error(const Call& call) {
  return call.name() == "cudaGetLastError" || call.name() == "cudaPeekAtLastError";
}

std::string_view routine_reason(const Call& failure) {
  const std::string_view status = failure.status_name();
  if (is_one_of(status, {"cudaErrorNotReady", "CUDA_ERROR_NOT_READY"}))
    return "a poll: the work was still running";
  if (is_one_of(status, {"cudaErrorCudartUnloading", "CUDA_ERROR_DEINITIALIZED"}))
    return "CUDA had already shut down, as the process was exiting";
  if (is_one_of(
          status,
          {"cudaErrorPeerAccessAlreadyEnabled", "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
           "cudaErrorHostMemoryAlreadyRegistered", "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"})) {
    return reads_last_error(failure) ? "" : "what it asked for was already so";
  }
  if (is_one_of(failure.name(), {"cudaPointerGetAttributes", "cuPointerGetAttribute"}) &&
      is_one_of(status, {"cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE"}))
    return "the answer for ordinary host memory";
  if (failure.name() == "cuCtxGetDevice" && status == "CUDA_ERROR_INVALID_CONTEXT")
    return "the answer when the thread has no context yet";
  return {};
}

bool ran_out(const Call& failure) {
  if (!is_one_of(failure.status_name(), {"CL_OUT_OF_RESOURCES", "CL_OUT_OF_HOST_MEMORY"}))
    return false;
  // A driver that cannot reach its device says the same while it is being listed.
  if (failure.name() != "clGetDeviceInfo")
    return !is_one_of(failure.name(), {"clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs"});
  const auto& signatures = failure.process->signatures();
  const bool makes_a_queue = std::ranges::any_of(signatures, [](const read::Signature& each) {
    return each.name.starts_with("clCreateCommandQueue");
  });
  return makes_a_queue &&
         std::ranges::any_of(failure.process->facts("opencl_device"),
                             [&](const read::Value& device) {
                               return device["handle"].number() == failure["device"].number() &&
                                      device["max_work_group_size"].number() != 0;
                             });
}

bool is_probe(const Call& failure) {
  if (reads_last_error(failure)) return false;
  const std::string_view status = failure.status_name();
  // A faulted kernel is news, whichever call brings it.
  if (is_one_of(status,
                {"cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorLaunchFailure",
                 "CUDA_ERROR_LAUNCH_FAILED", "cudaErrorAssert", "CUDA_ERROR_ASSERT"})) {
    return false;
  }
  if (ran_out(failure)) return false;
  return failure.signature->role == Role::kAsks ||
         is_one_of(failure.name(), {"cuInit", "cuModuleGetGlobal", "cuGetExportTable"}) ||
         (failure.name() == "clCreateContextFromType" &&
          is_one_of(status,
                    {"CL_DEVICE_NOT_FOUND", "CL_INVALID_PLATFORM", "CL_INVALID_DEVICE_TYPE"})) ||
         (failure.signature->api == "cudnn" &&
          status.find("NOT_SUPPORTED") != std::string_view::npos &&
          failure.signature->role != Role::kLaunches);
}

bool loses_work(const Call& failure) {
  const read::Signature& signature = *failure.signature;
  if (is_probe(failure)) return false;
  // A library gives up the whole routine when even a question is refused so.
  if (ran_out(failure) && signature.effect != Effect::kReleases) return true;
  return signature.effect == Effect::kCreates || signature.effect == Effect::kDescribes ||
         model::sets_kernel_argument(signature) ||
         (signature.role != Role::kOther && signature.role != Role::kAsks) ||
         failure.name() == "cudaConfigureCall";
}

bool is_dispensable(const Call& failure) {
  return is_one_of(
      failure.name(),
      {"cudaMallocHost", "cudaHostAlloc", "cudaHostRegister", "cuMemAllocHost", "cuMemHostAlloc",
       "cuMemHostRegister", "cudaMemPrefetchAsync", "cuMemPrefetchAsync", "clCreateSubDevices",
       "clEnqueueMigrateMemObjects", "clEnqueueSVMMigrateMem"});
}

bool is_progress(const read::Signature& signature) {
  return signature.role != Role::kAsks && signature.role != Role::kWaits &&
         signature.effect != Effect::kReleases && signature.effect != Effect::kRetains &&
         !is_one_of(signature.name,
                    {"clFlush", "cudaDeviceReset", "cudaThreadExit", "cuDevicePrimaryCtxRelease",
                     "cuCtxPopCurrent", "cuGetExportTable", "clUnloadCompiler",
                     "clUnloadPlatformCompiler", "cudaProfilerStop"});
}

}  // namespace gputrace::diagnose
