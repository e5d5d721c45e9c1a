#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "record/store/trace_lock.h"

namespace gputrace::record {

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29U);
}

inline uint64_t hash_text(std::string_view text) {
  uint64_t hash = mix(1, text.size());
  for (const char c : text) hash = mix(hash, static_cast<uint8_t>(c));
  return hash;
}

// Remembers the id given to each hash. Finding takes no lock.
template <size_t Capacity>
class IdTable {
 public:
  // Zero when the hash has no id.
  [[nodiscard]] uint32_t find(uint64_t hash) const {
    for (size_t slot = hash % Capacity;; slot = (slot + 1) % Capacity) {
      const Entry& entry = entries_[slot];
      const uint32_t id = entry.id.load(std::memory_order_acquire);
      if (id == 0) return 0;
      // The table may have been cleared meanwhile, and the slot given to another.
      if (entry.has(hash)) return entry.id == id ? id : 0;
    }
  }

  [[nodiscard]] bool full(const TraceLock& /*lock*/) const { return count_ >= Capacity / 4 * 3; }

  void add(const TraceLock& lock, uint64_t hash, uint32_t id) {
    if (full(lock)) return;
    size_t slot = hash % Capacity;
    while (entries_[slot].id != 0 && !entries_[slot].has(hash)) slot = (slot + 1) % Capacity;
    Entry& entry = entries_[slot];
    entry.low = static_cast<uint32_t>(hash);
    entry.high = static_cast<uint32_t>(hash >> 32U);
    if (entry.id.exchange(id) == 0) ++count_;
  }

  void clear(const TraceLock& /*lock*/) {
    for (Entry& entry : entries_) entry.id.store(0, std::memory_order_relaxed);
    count_ = 0;
  }

 private:
  // The hash is in halves, so that there is no padding.
  struct Entry {
    std::atomic<uint32_t> low{0};
    std::atomic<uint32_t> high{0};
    std::atomic<uint32_t> id{0};

    [[nodiscard]] bool has(uint64_t hash) const { return (uint64_t{high} << 32U | low) == hash; }
  };

  std::array<Entry, Capacity> entries_{};
  size_t count_ = 0;
};

// A set of a few keys that any thread may add to.
template <size_t Capacity>
class SeenKeys {
 public:
  // True only the first time, and never once the set is full.
  bool add(uintptr_t key) {
    for (std::atomic<uintptr_t>& slot : keys_) {
      uintptr_t held = 0;
      if (slot.compare_exchange_strong(held, key)) return true;
      if (held == key) break;
    }
    return false;
  }

  void clear() {
    for (std::atomic<uintptr_t>& slot : keys_) slot = 0;
  }

 private:
  std::array<std::atomic<uintptr_t>, Capacity> keys_{};
};

}  // namespace gputrace::record
