// Holds cupti/abi.h against NVIDIA's headers. It is a test by compiling.
#include <cupti.h>

#include "cupti/abi.h"

namespace gputrace::cupti {
namespace {

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(Theirs::theirs))

template <class Ours, class Theirs>
constexpr bool has_common_fields() {
  SAME_FIELD(Ours, kind, Theirs, kind);
  SAME_FIELD(Ours, start_ns, Theirs, start);
  SAME_FIELD(Ours, end_ns, Theirs, end);
  SAME_FIELD(Ours, device, Theirs, deviceId);
  SAME_FIELD(Ours, stream, Theirs, streamId);
  return true;
}

template <class Theirs>
constexpr bool is_kernel_record() {
  SAME_FIELD(KernelRecord, correlation_id, Theirs, correlationId);
  SAME_FIELD(KernelRecord, name, Theirs, name);
  return has_common_fields<KernelRecord, Theirs>();
}

template <class Theirs>
constexpr bool is_transfer_record() {
  SAME_FIELD(TransferRecord, size_bytes, Theirs, bytes);
  constexpr size_t kLaterIds = offsetof(TransferRecord, later_ids);
  if constexpr (requires { Theirs::srcDeviceId; }) {
    static_assert(offsetof(Theirs, correlationId) == kLaterIds + 3 * sizeof(uint32_t));
  } else {
    SAME_FIELD(TransferRecord, correlation_id, Theirs, correlationId);
  }
  if constexpr (requires { Theirs::runtimeCorrelationId; })
    static_assert(offsetof(Theirs, runtimeCorrelationId) == kLaterIds);
  return has_common_fields<TransferRecord, Theirs>();
}

template <class... Theirs>
constexpr bool kAreKernelRecords = (is_kernel_record<Theirs>() && ...);
template <class... Theirs>
constexpr bool kAreTransferRecords = (is_transfer_record<Theirs>() && ...);

// The header keeps the layouts of every earlier release.
static_assert(kAreKernelRecords<CUpti_ActivityKernel4, CUpti_ActivityKernel5, CUpti_ActivityKernel6,
                                CUpti_ActivityKernel7, CUpti_ActivityKernel8, CUpti_ActivityKernel9,
                                CUpti_ActivityKernel10>);
static_assert(
    kAreTransferRecords<CUpti_ActivityMemcpy, CUpti_ActivityMemcpy3, CUpti_ActivityMemcpy4,
                        CUpti_ActivityMemcpy5, CUpti_ActivityMemcpy6>);
static_assert(kAreTransferRecords<CUpti_ActivityMemset, CUpti_ActivityMemset2,
                                  CUpti_ActivityMemset3, CUpti_ActivityMemset4>);
static_assert(kAreTransferRecords<CUpti_ActivityMemcpyPtoP, CUpti_ActivityMemcpyPtoP2,
                                  CUpti_ActivityMemcpyPtoP3, CUpti_ActivityMemcpyPtoP4>);

SAME_FIELD(CallbackData, is_exit, CUpti_CallbackData, callbackSite);
SAME_FIELD(CallbackData, parameters, CUpti_CallbackData, functionParams);
SAME_FIELD(CallbackData, status, CUpti_CallbackData, functionReturnValue);
SAME_FIELD(CallbackData, kernel_name, CUpti_CallbackData, symbolName);
SAME_FIELD(CallbackData, correlation_id, CUpti_CallbackData, correlationId);

constexpr bool same(auto ours, auto theirs) {
  return static_cast<int64_t>(ours) == static_cast<int64_t>(theirs);
}

static_assert(same(0, CUPTI_API_ENTER) && same(kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
static_assert(holds_for_every_copy(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) &&
              holds_for_every_copy(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) &&
              !holds_for_every_copy(CUPTI_ERROR_NOT_INITIALIZED) &&
              !holds_for_every_copy(CUPTI_ERROR_UNKNOWN));

static_assert(same(Attribute::kMostDeviceBuffers, CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT));
static_assert(same(Attribute::kInPinnedMemory,
                   CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED));
static_assert(same(Domain::kDriver, CUPTI_CB_DOMAIN_DRIVER_API));
static_assert(same(Domain::kRuntime, CUPTI_CB_DOMAIN_RUNTIME_API));
static_assert(same(Kind::kCopy, CUPTI_ACTIVITY_KIND_MEMCPY));
static_assert(same(Kind::kSet, CUPTI_ACTIVITY_KIND_MEMSET));
static_assert(same(Kind::kDriverCall, CUPTI_ACTIVITY_KIND_DRIVER));
static_assert(same(Kind::kRuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME));
static_assert(same(Kind::kConcurrentKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
static_assert(same(Kind::kPeerCopy, CUPTI_ACTIVITY_KIND_MEMCPY2));

}  // namespace
}  // namespace gputrace::cupti
