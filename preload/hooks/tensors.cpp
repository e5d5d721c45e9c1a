#include "preload/hooks/tensors.h"

#include "format/tensors.h"
#include "preload/forward.h"
#include "record/calls/quick_call.h"
#include "record/id_table.h"

namespace gputrace::preload::tensors {
namespace {

using namespace record;

// The names hold the signatures, so a release that changes one is left alone.
constexpr std::string_view kUsage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr std::string_view kRefusal = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";

struct Device {
  int8_t type;
  int8_t index;
};

using ReportUsage = void(void* block, int64_t change, size_t live, size_t reserved, Device);
using ReportRefusal = void(int64_t size, size_t live, size_t reserved, Device);

constexpr int8_t kCuda = 1;
constexpr Word kOutOfMemory = 2;

constinit std::atomic<uintptr_t> real_usage{0};
constinit std::atomic<uintptr_t> real_refusal{0};
constinit Binding allocate{}, allocate_small{}, release{}, release_small{};
// The small tensors that were chosen. They are kept as large ones are, so their ends must be too.
constinit std::array<std::atomic<uintptr_t>, 8192> chosen{};
constinit thread_local uint64_t dice = 0;

bool is_recorded_in_full(uintptr_t block, uint64_t size_bytes, bool is_new) {
  if (size_bytes >= format::kLargeTensorBytes) return true;
  if (is_new && (mix(1, ++dice) >> 32U) % format::kLargeTensorBytes >= size_bytes) return false;
  std::atomic<uintptr_t>& slot = chosen[(mix(1, block) >> 32U) % chosen.size()];
  uintptr_t expected = is_new ? 0 : block;
  return slot.load(std::memory_order_relaxed) == expected &&
         slot.compare_exchange_strong(expected, is_new ? block : 0);
}

using Arguments =
    std::array<Word, 6>;  // With room for the result. A small tensor's are the first few.

[[gnu::noinline]] void record_in_full(Binding& binding, Arguments& arguments, Word status,
                                      const Registers& caller) {
  const KeepErrno keep_errno;
  Invocation invocation;
  invocation.call.arguments = arguments.data();
  {
    const InsideTracer inside;
    enter_unwrapped(invocation, binding, caller);
  }
  leave(invocation, status);
}

bool record_briefly(const Binding& binding, const Arguments& arguments) {
  const InsideTracer inside;
  const uint64_t known = binding.epoch_and_signature.load(std::memory_order_acquire);
  return own_log != nullptr && known >> 32U == own_log->epoch && own_log->epoch == trace_epoch() &&
         record_without_stack(*own_log, static_cast<uint32_t>(known),
                              std::span(arguments).first(binding.function->parameter_count));
}

void on_usage(void* block, int64_t change, size_t live, size_t reserved, Device device) {
  if (device.type == kCuda && !inside_tracer) {
    const bool is_new = change > 0;
    const auto address = reinterpret_cast<uintptr_t>(block);
    const auto size_bytes = static_cast<uint64_t>(is_new ? change : -change);
    Arguments arguments = {address, size_bytes, static_cast<uint8_t>(device.index), live, reserved};
    if (is_recorded_in_full(address, size_bytes, is_new)) {
      record_in_full(is_new ? allocate : release, arguments, 0, caller_registers());
    } else if (Binding& small = is_new ? allocate_small : release_small;
               !record_briefly(small, arguments)) {
      record_in_full(small, arguments, 0, caller_registers());
    }
  }
  reinterpret_cast<ReportUsage*>(real_usage.load())(block, change, live, reserved, device);
}

void on_refusal(int64_t size, size_t live, size_t reserved, Device device) {
  if (device.type == kCuda && !inside_tracer) {
    Arguments arguments = {0, static_cast<Word>(size), static_cast<uint8_t>(device.index), live,
                           reserved};
    record_in_full(allocate, arguments, kOutOfMemory, caller_registers());
  }
  reinterpret_cast<ReportRefusal*>(real_refusal.load())(size, live, reserved, device);
}

}  // namespace

bool is_report(std::string_view symbol) { return symbol == kUsage || symbol == kRefusal; }

uintptr_t watch(std::string_view symbol, uintptr_t real) {
  allocate.function = functions_named("c10_allocate_tensor").data();
  allocate_small.function = functions_named("c10_allocate_small_tensor").data();
  release.function = functions_named("c10_free_tensor").data();
  release_small.function = functions_named("c10_free_small_tensor").data();
  // A second copy of PyTorch keeps its own profiler.
  if (uintptr_t known = 0;
      !(symbol == kUsage ? real_usage : real_refusal).compare_exchange_strong(known, real) &&
      known != real)
    return real;
  return symbol == kUsage ? reinterpret_cast<uintptr_t>(&on_usage)
                          : reinterpret_cast<uintptr_t>(&on_refusal);
}

void forget() { discard_memory(&chosen, sizeof chosen); }

}  // namespace gputrace::preload::tensors
