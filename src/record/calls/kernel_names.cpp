#include "record/calls/kernel_names.h"

#include "record/fixed_text.h"
#include "record/id_table.h"
#include "record/store/dictionary.h"
#include "record/store/trace.h"

namespace gputrace::record {
namespace {

constexpr size_t kCapacity = size_t{192} * 1024;
constexpr size_t kLongestProbe = 256;
constexpr size_t kLongestName = size_t{16} * 1024;
constexpr uintptr_t kBeingReplaced = 1;
constexpr uint64_t kNcclBit = uint64_t{1} << 63U;

struct Entry {
  std::atomic<uintptr_t> kernel{0};
  std::atomic<const char*> name{nullptr};
  std::atomic<uint64_t> epoch_and_text_id{0};
};

constinit std::array<Entry, kCapacity> entries{};

Entry* entry_for(uintptr_t kernel, bool create) {
  const auto home = static_cast<size_t>(mix(0, kernel) >> 32U);
  for (size_t probe = 0; kernel != 0 && probe < kLongestProbe; ++probe) {
    Entry& entry = entries[(home + probe) % kCapacity];
    uintptr_t held = entry.kernel.load(std::memory_order_acquire);
    if (held == 0 && !create) break;
    if (held == kernel || (held == 0 && entry.kernel.compare_exchange_strong(held, kernel)))
      return &entry;
  }
  if (!create || kernel == 0) return nullptr;
  // The newest kernel is the likeliest to be launched, so an older one makes way.
  note_limit(format::Limit::kKernelNames);
  Entry& entry = entries[home % kCapacity];
  entry.kernel = kBeingReplaced;
  entry.name = nullptr;
  entry.epoch_and_text_id = 0;
  entry.kernel = kernel;
  return &entry;
}

void set_entry(uintptr_t kernel, const char* name, uint64_t epoch_and_text_id) {
  if (Entry* entry = entry_for(kernel, true)) {
    entry->name = name;
    entry->epoch_and_text_id = epoch_and_text_id;
  }
}

uint64_t intern_in_this_trace(std::string_view name) {
  const bool is_nccl = first(name, 16).find("nccl") != std::string_view::npos;
  return (is_nccl ? kNcclBit : 0) | uint64_t{trace_epoch()} << 32U | intern_text(name);
}

uint32_t text_id_of(Entry& entry, MemoryGuard& guard) {
  const uint64_t known = entry.epoch_and_text_id;
  if ((known & ~kNcclBit) >> 32U != trace_epoch() ||
      (entry.name != nullptr && !will_last_a_while(static_cast<uint32_t>(known)))) {
    const auto name = guard.text(reinterpret_cast<uintptr_t>(entry.name.load()), kLongestName);
    if (!name) return 0;
    entry.epoch_and_text_id = intern_in_this_trace(*name);
  }
  return static_cast<uint32_t>(entry.epoch_and_text_id);
}

}  // namespace

void name_kernel(uintptr_t kernel, const char* name) { set_entry(kernel, name, 0); }

void name_kernel_now(uintptr_t kernel, std::string_view name) {
  set_entry(kernel, nullptr, intern_in_this_trace(name));
}

void alias_kernel(uintptr_t alias, uintptr_t kernel) {
  const Entry* entry = entry_for(kernel, false);
  set_entry(alias, entry == nullptr ? nullptr : entry->name.load(),
            entry == nullptr ? 0 : entry->epoch_and_text_id.load());
}

bool is_nccl_kernel(uintptr_t kernel) {
  const Entry* entry = entry_for(kernel, false);
  return entry != nullptr && (entry->epoch_and_text_id & kNcclBit) != 0;
}

void encode_kernel(format::Encoder& values, uintptr_t kernel, MemoryGuard& guard) {
  Entry* entry = entry_for(kernel, false);
  uint32_t text_id = entry == nullptr ? 0 : text_id_of(*entry, guard);
  if (text_id != 0 && entry->kernel != kernel) text_id = 0;
  if (text_id != 0) values.marked(format::kList, 2);
  values.number(kernel);
  if (text_id != 0) values.marked(format::kTextId, text_id);
}

}  // namespace gputrace::record
