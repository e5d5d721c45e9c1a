#include "cupti/buffers.h"

#include <ctime>

#include "cupti/correlation.h"
#include "record/calls/call.h"

namespace gputrace::cupti {
namespace {

using namespace record;
using format::ActivityKind;

// The least that NVIDIA advises. A busy GPU's records arrive only when a buffer is full.
constexpr size_t kBufferBytes = size_t{128} << 10U;
constexpr int kMostBuffers = 32;
constexpr size_t kLongestName = size_t{16} * 1024;

constinit const Library* source = nullptr;
constinit uint32_t source_epoch = 0;
constinit uint64_t clock_offset_ns = 0;
constinit std::atomic<int> buffers_out{0};

// With no buffer, CUPTI drops records and counts them.
void request_buffer(uint8_t** buffer, size_t* size_bytes, size_t* most_records) {
  const KeepErrno keep_errno;
  *buffer = buffers_out < kMostBuffers ? static_cast<uint8_t*>(map_memory(kBufferBytes)) : nullptr;
  *size_bytes = *buffer == nullptr ? 0 : kBufferBytes;
  *most_records = 0;
  if (*buffer != nullptr) ++buffers_out;
}

template <class Record>
void add(ActivityKind kind, const Record& record, uint64_t size_bytes, const Origin& origin,
         std::string_view name) {
  // A forced flush also delivers work that has not finished, and perhaps never will.
  if (record.start_ns == 0 || record.end_ns < record.start_ns) return;
  add_activity({kind, record.start_ns + clock_offset_ns, record.end_ns - record.start_ns,
                record.device, record.stream, size_bytes, origin, name});
}

void take_record(const Kind* record, MemoryGuard& guard) {
  const auto address = reinterpret_cast<uintptr_t>(record);
  if (*record == Kind::kConcurrentKernel) {
    const auto kernel = load<KernelRecord>(address);
    add(ActivityKind::kKernel, kernel, 0, correlations.find(kernel.correlation_id),
        guard.text(reinterpret_cast<uintptr_t>(kernel.name), kLongestName).value_or(""));
  } else if (*record == Kind::kCopy || *record == Kind::kSet || *record == Kind::kPeerCopy) {
    const auto transfer = load<TransferRecord>(address);
    Origin origin = correlations.find(*record == Kind::kPeerCopy ? transfer.later_ids[3]
                                                                 : transfer.correlation_id);
    if (origin.thread == 0 && *record == Kind::kCopy)
      origin = correlations.find(transfer.later_ids[0]);
    add(*record == Kind::kSet ? ActivityKind::kSet : ActivityKind::kCopy, transfer,
        transfer.size_bytes, origin, {});
  }
}

void complete_buffer(void* context, uint32_t stream, uint8_t* buffer, size_t /*size_bytes*/,
                     size_t used_bytes) {
  const KeepErrno keep_errno;
  const InsideTracer inside;
  if (trace_epoch() == source_epoch) {
    KnownPages pages;
    MemoryGuard guard({}, pages);
    for (const Kind* record = nullptr;
         used_bytes != 0 && source->next_record(buffer, used_bytes, &record) == 0;)
      take_record(record, guard);
    size_t dropped = 0;
    if (source->count_dropped != nullptr && source->count_dropped(context, stream, &dropped) == 0 &&
        dropped != 0)
      count_dropped_activity(dropped);
  }
  if (buffer == nullptr) return;
  unmap_memory(buffer, kBufferBytes);
  --buffers_out;
}

// One of CUPTI's attributes, with the value that it does not have at present: ours, or its own.
template <class Value>
struct Setting {
  Attribute attribute;
  Value other;

  void swap(const Library& library) {
    Value present{};
    size_t size = sizeof present;
    if (library.get_attribute != nullptr && library.set_attribute != nullptr &&
        library.get_attribute(attribute, &size, &present) == 0 &&
        library.set_attribute(attribute, &size, &other) == 0)
      other = present;
  }
};

// The GPU writes its times into buffers of 3 MiB, of which CUPTI would take up to 250 for each
// context. On the host they leave the program its memory, and can still be read after a fault.
constinit Setting<size_t> most_buffers{Attribute::kMostDeviceBuffers, 4};
constinit Setting<uint8_t> is_pinned{Attribute::kInPinnedMemory, 1};

void swap_settings(const Library& library) {
  most_buffers.swap(library);
  is_pinned.swap(library);
}

// The manual promises correlation ids only while a kind of call is recorded too.
constexpr std::array kKinds = {Kind::kConcurrentKernel, Kind::kCopy, Kind::kSet, Kind::kPeerCopy,
                               Kind::kDriverCall};

}  // namespace

Status start_activity(const Library& library) {
  source = &library;
  source_epoch = trace_epoch();
  // Its clock is the wall clock, except under WSL.
  if (uint64_t now_ns = 0; library.get_timestamp != nullptr && library.get_timestamp(&now_ns) == 0)
    clock_offset_ns = clock_ns(CLOCK_REALTIME) - now_ns;
  if (const Status status = library.register_buffers(request_buffer, complete_buffer))
    return status;
  swap_settings(library);
  for (const Kind kind : kKinds) {
    const Status status = library.enable(kind);
    if (status == 0 || kind != Kind::kConcurrentKernel) continue;
    swap_settings(library);
    return status;
  }
  return 0;
}

void stop_activity(const Library& library) {
  for (const Kind kind : kKinds) library.disable(kind);
  library.disable(Kind::kRuntimeCall);
  library.flush(kForcedFlush);
  swap_settings(library);
}

}  // namespace gputrace::cupti
