#include "model/memory.h"

#include <algorithm>

#include "read/call_stream.h"

namespace gputrace::model {

DeviceMemory DeviceMemory::of(const Objects& objects) {
  return of(objects.live([](const Object& each) { return each.held_bytes() != 0; }));
}

DeviceMemory DeviceMemory::of(const std::vector<const Object*>& allocations) {
  DeviceMemory memory;
  std::map<std::pair<size_t, std::string_view>, size_t> by_stack;
  for (const Object* allocation : allocations) {
    const read::Call& call = allocation->created;
    const read::Value stack = call.stack();
    // A stack that the trace no longer has is still told apart by its number.
    const size_t stack_id = stack ? 0 : call.stack_id;
    const auto [entry, is_new] = by_stack.try_emplace(
        {stack_id << 16U ^ call.signature->index, stack.data}, memory.sites.size());
    if (is_new) memory.sites.emplace_back().first = call;
    MemorySite& site = memory.sites[entry->second];
    site.latest = call;
    ++site.count;
    site.size_bytes = read::sum(site.size_bytes, allocation->size_bytes);
    site.allocations.push_back(allocation);
    ++memory.count;
    memory.size_bytes = read::sum(memory.size_bytes, allocation->size_bytes);
  }
  std::ranges::stable_sort(memory.sites, std::greater(), &MemorySite::size_bytes);
  return memory;
}

MemoryHistory::MemoryHistory(const read::Process& process,
                             const std::function<void(const MemoryLevel&)>& on_change)
    : at_end(process) {
  MemoryLevel level;
  read::for_each_call(std::array{&process}, read::Order::kEffect, [&](const read::Call& call) {
    // These are most of a trace, and hold no memory.
    const read::Signature& signature = *call.signature;
    if (signature.effect == Effect::kSets ||
        (signature.effect == Effect::kNone && signature.is_work()))
      return;
    at_end.apply(at_end.lower(call));
    const uint64_t held = at_end.objects().held_bytes();
    if (held == level.size_bytes) return;
    level = {std::max(level.time_ns, held > level.size_bytes ? call.end_ns : call.start_ns), held};
    if (held > peak.size_bytes) {
      peak = level;
      peak_call = call;
    }
    if (on_change) on_change(level);
  });
}

std::optional<Transfer> Transfer::of(const Operation& operation, const Objects& objects) {
  if (operation.ranges.empty()) return std::nullopt;
  Transfer transfer;
  bool from_host = false;
  bool to_host = false;
  for (const Range& range : operation.ranges) {
    if (range.is_extent_known) transfer.size_bytes = range.size_bytes();
    // With unified addressing, the pointer alone says where it is.
    const Object* holder = range.side == Range::Side::kEither ? objects.holder_of(range) : nullptr;
    const bool is_on_host = range.side == Range::Side::kHost ||
                            (range.side == Range::Side::kEither && range.is_at_pointer() &&
                             (holder == nullptr || holder->released || holder->is_host_memory()));
    (range.is_written ? to_host : from_host) = is_on_host;
  }
  if (from_host) transfer.direction = to_host ? Direction::kOnHost : Direction::kToDevice;
  if (!from_host && to_host) transfer.direction = Direction::kToHost;
  if (operation.has(Word::kFills)) transfer.direction = Direction::kFill;
  if (operation.has(Word::kMaps)) transfer.direction = Direction::kMap;
  return transfer;
}

std::string_view to_text(Transfer::Direction direction) {
  constexpr std::array kTexts = {"host to device", "device to host", "device to device",
                                 "host to host",   "filled",         "mapped"};
  return kTexts.at(static_cast<size_t>(direction));
}

}  // namespace gputrace::model
