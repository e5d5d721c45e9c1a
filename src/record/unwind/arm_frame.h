#pragma once

#include "record/unwind/frame_rule.h"

namespace gputrace::record {

// Builds the rule for a frame of 32-bit ARM from the steps that take the frame down.
class ArmFrame {
 public:
  static constexpr unsigned kSp = 13;
  static constexpr unsigned kLink = 14;
  static constexpr unsigned kPc = 15;

  void release(int32_t bytes) { offset_ += bytes; }

  // The stack pointer becomes this register plus `offset`.
  void start_from(unsigned source, int32_t offset = 0) {
    base_ = popped_ == 0 ? base_for(source) : Base::kUnknown;
    offset_ = offset;
  }

  // A bit for each register.
  void pop(uint32_t registers) {
    for (unsigned number = 0; number < slots_.size(); ++number) {
      if (((registers >> number) & 1U) == 0) continue;
      slots_[number] = offset_;
      offset_ += sizeof(uint32_t);
    }
    popped_ |= registers;
  }

  [[nodiscard]] bool has_popped(unsigned number) const { return ((popped_ >> number) & 1U) != 0; }

  [[nodiscard]] FrameRule rule() const {
    FrameRule rule;
    rule.caller_sp_base = base_;
    rule.caller_sp_is_stored = has_popped(kSp);
    rule.caller_sp_offset = has_popped(kSp) ? slots_[kSp] : offset_;
    rule.is_signal_frame = has_popped(kSp) && has_popped(kLink) && has_popped(kPc);
    place(has_popped(kPc) ? kPc : kLink, rule.return_address_base, rule.return_address_offset);
    for (size_t index = 0; index < kFpCount; ++index)
      place(kDwarfFps[index], rule.fp_base[index], rule.fp_offset[index]);
    return rule;
  }

 private:
  using Base = FrameRule::Base;

  void place(size_t number, Base& base, FrameRule::SlotOffset& offset) const {
    base = Base::kUnchanged;
    if (!has_popped(number)) return;
    const int32_t wanted = slots_[number] - (has_popped(kSp) ? 0 : offset_);
    offset = static_cast<FrameRule::SlotOffset>(wanted);
    base = has_popped(kSp) ? base_ : Base::kCallerSp;
    if (offset != wanted) base = Base::kUnknown;
  }

  Base base_ = Base::kSp;
  int32_t offset_ = 0;
  uint32_t popped_ = 0;
  std::array<int32_t, 16> slots_{};
};

}  // namespace gputrace::record
