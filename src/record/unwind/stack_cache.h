#pragma once

#include <algorithm>

#include "record/unwind/stack_walk.h"

namespace gputrace::record {

// One thread's recent walks, as a tree. Stacks that share their innermost frames read the same
// words until one differs, and that word and its value lead to the walk that continues from it. So
// a lookup reads each word once, however many stacks start at one call site.
class StackCache {
 public:
  struct Key {
    uintptr_t value;    // The call site; or the value that set this walk apart.
    uintptr_t address;  // The stack pointer; or the cached word that had another value.

    bool operator==(const Key&) const = default;
  };

  struct Walk {
    Key key;                        // All zero in an empty slot.
    const TrailWord* first_unread;  // Those before it were read on the way here.
    uint32_t id;
    uint16_t first_word;
    uint16_t word_count;
  };

  // Null if the stack has to be walked. The result of that walk may then go to `add`.
  [[gnu::always_inline]] const Walk* find(const Registers& now) {
    for (Key key{now.pc, now.sp};;) {
      Walk* walk = &walks_[slot_for(key)];
      while (walk->key != key) [[unlikely]] {
        if (walk->key.address == 0) {
          vacancy_ = walk;
          missed_ = key;
          return nullptr;
        }
        walk = &walks_[static_cast<size_t>(walk - walks_.data() + 1) % walks_.size()];
      }
      const TrailWord* word = walk->first_unread;
      while ((key.value = load<uintptr_t>(word->address)) == word->value) ++word;
      if (word->address == sentinel_address()) return walk;
      key.address = reinterpret_cast<uintptr_t>(word);
      parent_ = walk;
    }
  }

  [[nodiscard]] std::span<const TrailWord> trail_of(const Walk& walk) const {
    return {words_.data() + walk.first_word, walk.word_count};
  }

  void add(const Registers& now, std::span<const TrailWord> trail, uint32_t id) {
    if (walk_count_ == walks_.size() / 2 || trail.size() >= words_.size() - word_count_)
      return clear();
    const size_t shared = missed_.address == now.sp
                              ? 0
                              : static_cast<size_t>(as_pointer<TrailWord>(missed_.address) + 1 -
                                                    trail_of(*parent_).data());
    TrailWord* first = words_.data() + word_count_;
    // The last word never matches, which spares `find` a count.
    *std::ranges::copy(trail, first).out = {sentinel_address(), ~kAtTheEnd};
    *vacancy_ = {missed_, first + std::min(shared, trail.size()), id,
                 static_cast<uint16_t>(word_count_), static_cast<uint16_t>(trail.size())};
    word_count_ += trail.size() + 1;
    ++walk_count_;
  }

  void clear() {
    if (walk_count_ == 0) return;
    for (Walk& walk : walks_) walk.key = {};
    walk_count_ = word_count_ = 0;
  }

 private:
  static constexpr unsigned kSlotBits = 10;
  static constexpr uintptr_t kAtTheEnd = 0;

  static uintptr_t sentinel_address() { return reinterpret_cast<uintptr_t>(&kAtTheEnd); }

  static size_t slot_for(Key key) {
    return ((key.value ^ (uint64_t{key.address} << 20U)) * 0x9e3779b97f4a7c15) >> (64U - kSlotBits);
  }

  size_t walk_count_ = 0;
  size_t word_count_ = 0;
  // Where the last lookup gave up.
  Key missed_{};
  Walk* vacancy_ = nullptr;
  const Walk* parent_ = nullptr;
  std::array<Walk, size_t{1} << kSlotBits> walks_{};
  std::array<TrailWord, size_t{9} * 1024> words_{};
};

}  // namespace gputrace::record
