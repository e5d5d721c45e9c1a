#pragma once

#include <algorithm>
#include <bit>

#include "record/process/system.h"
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
        if (++walk == walks_.data() + walks_.size()) walk = walks_.data();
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
    if (walk_count_ == walks_.size() / 2 || trail.size() >= words_.size() - word_count_) {
      grow();
      return clear();
    }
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

  // Must come before any other use.
  void clear() {
    if (walks_.empty()) use(small_);
    if (walk_count_ == 0) return;
    for (Walk& walk : walks_) walk.key = {};
    walk_count_ = word_count_ = 0;
  }

  void give_up() {
    if (large_ == nullptr) return;
    unmap_memory(large_, sizeof *large_);
    --large_count;
  }

 private:
  template <size_t kSlots, size_t kWords>
  struct Room {
    std::array<Walk, kSlots> walks;
    std::array<TrailWord, kWords> words;
  };
  using LargeRoom = Room<1024, size_t{9} * 1024>;

  // Only threads with many call sites need one, and the process can afford so many.
  static constexpr int kMostLarge = 24;
  static constinit inline std::atomic<int> large_count{0};

  template <size_t kSlots, size_t kWords>
  void use(Room<kSlots, kWords>& room) {
    walks_ = room.walks;
    words_ = room.words;
    slot_shift_ = 64U - std::countr_zero(kSlots);
  }

  void grow() {
    if (large_ != nullptr || large_count >= kMostLarge) return;
    large_ = static_cast<LargeRoom*>(map_memory(sizeof(LargeRoom)));
    if (large_ == nullptr) return;
    ++large_count;
    use(*large_);
  }

  static constexpr uintptr_t kAtTheEnd = 0;

  static uintptr_t sentinel_address() { return reinterpret_cast<uintptr_t>(&kAtTheEnd); }

  [[nodiscard]] size_t slot_for(Key key) const {
    return ((key.value ^ (uint64_t{key.address} << 20U)) * 0x9e3779b97f4a7c15) >> slot_shift_;
  }

  std::span<Walk> walks_;
  unsigned slot_shift_ = 0;
  std::span<TrailWord> words_;
  size_t walk_count_ = 0;
  size_t word_count_ = 0;
  // Where the last lookup gave up.
  Key missed_{};
  Walk* vacancy_ = nullptr;
  const Walk* parent_ = nullptr;
  LargeRoom* large_ = nullptr;
  Room<128, 832> small_{};
};

}  // namespace gputrace::record
