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
      const uint32_t id = entries_[slot].id.load(std::memory_order_acquire);
      if (id == 0 || entries_[slot].hash == hash) return id;
    }
  }

  [[nodiscard]] bool full(const TraceLock& /*lock*/) const { return count_ >= Capacity / 4 * 3; }

  void add(const TraceLock& lock, uint64_t hash, uint32_t id) {
    if (full(lock)) return;
    size_t slot = hash % Capacity;
    while (entries_[slot].id.load(std::memory_order_relaxed) != 0) slot = (slot + 1) % Capacity;
    entries_[slot].hash = hash;
    entries_[slot].id.store(id, std::memory_order_release);
    ++count_;
  }

 private:
  struct Entry {
    uint64_t hash = 0;
    std::atomic<uint32_t> id{0};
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
