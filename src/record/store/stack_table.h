#pragma once

#include "format/encoder.h"
#include "record/process/modules.h"
#include "record/store/dictionary.h"
#include "record/store/python_frames.h"
#include "record/unwind/stack_cache.h"

namespace gputrace::record {

// A stack as the trace has it: a module and an offset for each frame, less the tracer's own.
class LocatedStack {
 public:
  void locate(const Stack& stack);
  void encode(format::Encoder& values, std::span<const PythonFrame> python = {}) const;

  [[nodiscard]] size_t depth() const { return depth_; }

 private:
  struct Frame {
    uint32_t module;  // Zero for code outside any module.
    uintptr_t offset;
  };

  size_t depth_ = 0;
  std::array<Frame, kMostFrames> frames_{};
};

// One thread's way from registers to a stack's id.
class StackRecorder {
 public:
  static constexpr uint32_t kNotInDictionary = 0;

  void reset(AddressRange own_stack);
  void give_up() { cache_.give_up(); }

  [[gnu::always_inline]] uint32_t identify(const Registers& caller, const FunctionInfo& function) {
    if (unloads_ != unload_count.load(std::memory_order_relaxed)) [[unlikely]] {
      forget_walks();
    }
    trail_.copy_frame_pointers(caller);
    last_walk_ = cache_.find(caller);
    const uint32_t native = last_walk_ != nullptr ? last_walk_->id : walk(caller);
    // In a Python program one native stack serves many lines.
    AddPythonFrames* add_frames = add_python_frames.load(std::memory_order_acquire);
    return add_frames == nullptr ? native : add_frames(native, function);
  }

  // The same if the cache alone can tell, or else kNotInDictionary.
  [[gnu::always_inline]] uint32_t recognise(const Registers& caller) {
    if (unloads_ != unload_count.load(std::memory_order_relaxed) ||
        add_python_frames.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      return kNotInDictionary;
    }
    trail_.copy_frame_pointers(caller);
    const StackCache::Walk* walk = cache_.find(caller);
    return walk == nullptr ? kNotInDictionary : walk->id;
  }

  // Whether the stack last identified, which was `caller`'s, goes past an earlier caller's stack
  // pointer without finding it waiting for a return.
  [[nodiscard]] bool skips(const Registers& caller, uintptr_t earlier_pc,
                           uintptr_t earlier_sp) const;

  // Appends the stack last identified, for which the dictionary had no room.
  [[nodiscard, gnu::noinline]] format::Encoder with_unnamed_stack(format::Encoder values) const {
    located_.encode(values);
    return values;
  }

  // For a hook that must know who is calling. It holds until the next call is recorded.
  const Stack& walk_afresh(const Registers& caller) {
    walk_stack(caller, own_stack_, stack_, trail_);
    return stack_;
  }

  // Tells apart stacks that have no id.
  [[nodiscard]] uint64_t last_hash() const { return last_hash_; }

 private:
  void forget_walks();
  uint32_t walk(const Registers& caller);

  AddressRange own_stack_;
  uint32_t unloads_ = 0;
  uint64_t last_hash_ = 0;
  const StackCache::Walk* last_walk_ = nullptr;  // Null if it is in trail_.
  Stack stack_;
  StackTrail trail_;
  LocatedStack located_;
  StackCache cache_;
};

// The id of a stack with the native frames of stack `id` and these Python ones; or `id` itself, if
// there is no room.
uint32_t join_stacks(uint32_t id, const PythonStack& python, Need need);

void forget_stacks();

}  // namespace gputrace::record
