// The stand-in driver's contexts and primary contexts, following cuda.h.
#include "driver.h"

using namespace fake_cuda;

namespace {

// A plain array, because exit handlers run after a thread's vectors would have been destroyed.
constexpr int kMaxDepth = 64;
thread_local CUcontext stack[kMaxDepth];
thread_local int depth;

CUresult push(CUcontext context) {
  if (!live<CUctx_st>().contains(context)) return CUDA_ERROR_INVALID_CONTEXT;
  if (depth == kMaxDepth) return CUDA_ERROR_OUT_OF_MEMORY;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult pop(CUcontext* popped) {
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  depth--;
  if (popped) *popped = stack[depth];
  return CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
  if (context && !live<CUctx_st>().contains(context)) return CUDA_ERROR_INVALID_CONTEXT;
  pop(nullptr);
  return context ? push(context) : CUDA_SUCCESS;
}

CUresult create_context(CUcontext* context, unsigned flags, CUdevice device) {
  if (!valid_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (settings().compute_mode != 0) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  if (CUresult status = create(context, {.device = device, .flags = flags, .references = 1})) {
    return status;
  }
  return push(*context);
}

void clear(CUcontext context) {
  free_memory_of(context);
  context->sticky_error = CUDA_SUCCESS;
}

// It stays known, for the threads to which it is still current.
CUresult destroy_context(CUcontext context) {
  if (!live<CUctx_st>().contains(context) || context->primary || context->references == 0) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  clear(context);
  context->references = 0;
  if (current_context() == context) pop(nullptr);
  return CUDA_SUCCESS;
}

CUcontext or_current(CUcontext context) { return context ? context : current_context(); }

CUresult synchronize(CUcontext context) {
  const CUresult status = context_status(context);
  return status ? status : synchronize_all();
}

CUresult get_device(CUdevice* device, CUcontext context) {
  if (!live<CUctx_st>().contains(context)) return CUDA_ERROR_INVALID_CONTEXT;
  return answer(device, context->device);
}

CUresult with_primary(CUdevice device, const std::function<CUresult(CUcontext)>& action) {
  if (!valid_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  CUcontext& primary = immortal<std::map<CUdevice, CUcontext>>()[device];
  if (!primary) create(&primary, {.device = device, .primary = true});
  return action(primary);
}

CUresult retain_primary(CUcontext* context, CUdevice device) {
  if (!context) return CUDA_ERROR_INVALID_VALUE;
  if (settings().compute_mode != 0) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return with_primary(device, [&](CUcontext primary) {
    primary->references++;
    return answer(context, primary);
  });
}

CUresult release_primary(CUcontext primary) {
  if (primary->references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--primary->references == 0) clear(primary);
  return CUDA_SUCCESS;
}

CUresult reset_primary(CUcontext primary) {
  clear(primary);
  return CUDA_SUCCESS;
}

CUresult set_primary_flags(CUdevice device, unsigned flags) {
  return with_primary(device, [&](CUcontext primary) { return answer(&primary->flags, flags); });
}

// Before CUDA 11, a context that was running could not be changed.
CUresult set_primary_flags_v1(CUdevice device, unsigned flags) {
  return with_primary(device, [&](CUcontext primary) {
    return primary->references > 0 ? CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE
                                   : answer(&primary->flags, flags);
  });
}

CUresult get_primary_state(CUdevice device, unsigned* flags, int* active) {
  return with_primary(device, [&](CUcontext primary) {
    if (CUresult status = answer(flags, primary->flags)) return status;
    return answer(active, primary->references > 0);
  });
}

}  // namespace

CUcontext fake_cuda::current_context() { return depth > 0 ? stack[depth - 1] : nullptr; }

void fake_cuda::in_context(CUcontext context, const std::function<void()>& body) {
  if (push(context) != CUDA_SUCCESS) return;
  body();
  pop(nullptr);
}

CUresult fake_cuda::context_status(CUcontext context) {
  if (!live<CUctx_st>().contains(context)) return CUDA_ERROR_INVALID_CONTEXT;
  return context->references > 0 ? context->sticky_error : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

DRIVER_FUNCTION(cuCtxCreate, (CUcontext * context, unsigned flags, CUdevice device), kInit,
                create_context(context, flags, device))
DRIVER_FUNCTION(cuCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device), kInit,
                create_context(context, flags, device))
DRIVER_FUNCTION(cuCtxCreate_v3,
                (CUcontext * context, CUexecAffinityParam*, int, unsigned flags, CUdevice device),
                kInit, create_context(context, flags, device))
DRIVER_FUNCTION(cuCtxCreate_v4,
                (CUcontext * context, CUctxCreateParams*, unsigned flags, CUdevice device), kInit,
                create_context(context, flags, device))
DRIVER_FUNCTION(cuCtxDestroy_v2, (CUcontext context), kInit, destroy_context(context))
DRIVER_FUNCTION(cuCtxPushCurrent_v2, (CUcontext context), kInit, push(context))
DRIVER_FUNCTION(cuCtxPopCurrent_v2, (CUcontext * context), kInit, pop(context))
DRIVER_FUNCTION(cuCtxSetCurrent, (CUcontext context), kInit, set_current(context))
DRIVER_FUNCTION(cuCtxGetCurrent, (CUcontext * context), kInit, answer(context, current_context()))
DRIVER_FUNCTION(cuCtxGetDevice, (CUdevice * device), kInit, get_device(device, current_context()))
DRIVER_FUNCTION(cuCtxGetDevice_v2, (CUdevice * device, CUcontext context), kInit,
                get_device(device, or_current(context)))
DRIVER_FUNCTION(cuCtxSynchronize, (), kContext, synchronize_all())
DRIVER_FUNCTION(cuCtxSynchronize_v2, (CUcontext context), kInit, synchronize(or_current(context)))

DRIVER_FUNCTION(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), kInit,
                retain_primary(context, device))
DRIVER_FUNCTION(cuDevicePrimaryCtxRelease, (CUdevice device), kInit,
                with_primary(device, release_primary))
DRIVER_FUNCTION(cuDevicePrimaryCtxRelease_v2, (CUdevice device), kInit,
                with_primary(device, release_primary))
DRIVER_FUNCTION(cuDevicePrimaryCtxReset, (CUdevice device), kInit,
                with_primary(device, reset_primary))
DRIVER_FUNCTION(cuDevicePrimaryCtxReset_v2, (CUdevice device), kInit,
                with_primary(device, reset_primary))
DRIVER_FUNCTION(cuDevicePrimaryCtxSetFlags, (CUdevice device, unsigned flags), kInit,
                set_primary_flags_v1(device, flags))
DRIVER_FUNCTION(cuDevicePrimaryCtxSetFlags_v2, (CUdevice device, unsigned flags), kInit,
                set_primary_flags(device, flags))
DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned* flags, int* active), kInit,
                get_primary_state(device, flags, active))
