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
// What the name says is kept above the epoch.
constexpr uint64_t kNcclBit = uint64_t{1} << 63U;
constexpr unsigned kArrayShift = 60;
constexpr uint64_t kArrayBits = uint64_t{kLongestPointerArray - 1} << kArrayShift;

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

// "St5arrayIPcLm3EE" is std::array<char*, 3>. A type that the name has had before is abbreviated,
// as "S3_", and may be a pointer too.
size_t longest_pointer_array(std::string_view name) {
  constexpr size_t kLongestElement = 32;
  size_t longest = 1;
  for (size_t at = name.find('I'); at != std::string_view::npos; at = name.find('I', at + 1)) {
    const std::string_view before = first(name, at);
    std::string_view rest = first(after(name, at + 1), kLongestElement);
    if (!(before.ends_with("rray") && (rest.starts_with('P') || rest.starts_with('S'))) &&
        !(before.ends_with('_') && rest.starts_with("PcL")))
      continue;
    for (; rest.size() >= 4; rest.remove_prefix(1)) {
      if (rest[0] != 'L' || rest[2] < '1' || rest[2] > '9') continue;
      longest = std::max(longest, rest[3] == 'E' ? static_cast<size_t>(rest[2] - '0') : SIZE_MAX);
      break;
    }
  }
  return std::min(longest, kLongestPointerArray);
}

uint64_t intern_in_this_trace(std::string_view name) {
  const bool is_nccl = first(name, 16).find("nccl") != std::string_view::npos;
  return (is_nccl ? kNcclBit : 0) | uint64_t{longest_pointer_array(name) - 1} << kArrayShift |
         uint64_t{trace_epoch()} << 32U | intern_text(name);
}

uint32_t text_id_of(Entry& entry, MemoryGuard& guard) {
  const uint64_t known = entry.epoch_and_text_id;
  if ((known & ~(kNcclBit | kArrayBits)) >> 32U != trace_epoch() ||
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

size_t pointer_array_length(uintptr_t kernel) {
  const Entry* entry = entry_for(kernel, false);
  return entry == nullptr
             ? 1
             : static_cast<size_t>((entry->epoch_and_text_id & kArrayBits) >> kArrayShift) + 1;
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
