#pragma once

#include <span>

#include "record/process/guarded_read.h"
#include "record/process/machine.h"

namespace gputrace::record {

inline constexpr size_t kMostFrames = 128;

struct Stack {
  size_t depth = 0;
  std::array<uintptr_t, kMostFrames> return_addresses{};

  [[nodiscard]] std::span<const uintptr_t> frames() const {
    return {return_addresses.data(), depth};
  }
};

// A word that a walk read: from the stack, or from the trail's copy of a frame pointer.
struct TrailWord {
  uintptr_t address;
  uintptr_t value;
};

// Everything that one walk depended on, in order. A walk is a function of its registers and of the
// words it reads, so while these are unchanged the stack is too.
class StackTrail {
 public:
  void start(const Registers& registers) {
    copy_frame_pointers(registers);
    count_ = 0;
    complete_ = true;
  }

  // Gives registers an address in memory, so that a word is checked in one way wherever it came
  // from.
  void copy_frame_pointers(const Registers& registers) { fp_ = registers.fp; }

  [[nodiscard]] bool is_frame_pointer(const TrailWord& word) const {
    return word.address - reinterpret_cast<uintptr_t>(fp_.data()) < sizeof fp_;
  }

  void add(uintptr_t address, uintptr_t value) { append({address, value}); }
  void add_fp(size_t index) { append({reinterpret_cast<uintptr_t>(&fp_[index]), fp_[index]}); }
  void abandon() { complete_ = false; }

  [[nodiscard]] bool is_complete() const { return complete_; }
  [[nodiscard]] std::span<const TrailWord> words() const { return {words_.data(), count_}; }

 private:
  void append(TrailWord word) {
    if (count_ == words_.size()) return abandon();
    words_[count_++] = word;
  }

  std::array<uintptr_t, kFpCount> fp_{};
  size_t count_ = 0;
  bool complete_ = false;
  // With frame pointers there are two words a frame.
  std::array<TrailWord, 2 * kMostFrames + 8> words_{};
};

// Safe on a corrupt stack and inside a signal handler. `own_stack` is the thread's.
void walk_stack(Registers registers, AddressRange own_stack, Stack& stack, StackTrail& trail);

}  // namespace gputrace::record
