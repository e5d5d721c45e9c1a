#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "record/process/machine.h"
#include "record/process/modules.h"

namespace gputrace::record {

// How to get from one frame to its caller's: the part of an unwind table that concerns the stack
// pointer, the frame pointers and the return address.
struct FrameRule {
  enum class Base : uint8_t { kUnknown, kUnchanged, kCallerSp, kSp, kFp, kSecondFp };
  // A rule is two words of the cache, so a second frame pointer takes its room from these. 32-bit
  // ARM saves registers at the top of a frame, where the offsets are small.
  using SlotOffset = std::conditional_t<kFpCount == 1, int32_t, int16_t>;
  using Flags = std::conditional_t<kFpCount == 1, uint8_t, uint16_t>;

  int32_t caller_sp_offset = 0;
  SlotOffset return_address_offset = 0;
  std::array<SlotOffset, kFpCount> fp_offset{};
  Base caller_sp_base = Base::kUnknown;
  Base return_address_base = Base::kUnknown;
  std::array<Base, kFpCount> fp_base{};
  Flags caller_sp_is_stored : 1 = 0;  // Read from that address, as in a realigned frame.
  Flags is_signal_frame : 1 = 0;
  Flags is_guess : 1 = 0;  // So the address that it leads to must be checked.
  Flags padding : 8 * sizeof(Flags) - 3 = 0;
};
static_assert(sizeof(FrameRule) == 16);

// kFpCount for any other register.
constexpr size_t fp_index(uintptr_t dwarf_register) {
  size_t index = 0;
  while (index < kFpCount && kDwarfFps[index] != dwarf_register) ++index;
  return index;
}

constexpr FrameRule::Base base_for(uintptr_t dwarf_register) {
  using Base = FrameRule::Base;
  if (dwarf_register == kDwarfSp) return Base::kSp;
  const size_t index = fp_index(dwarf_register);
  if (index == kFpCount) return Base::kUnknown;
  return index == 0 ? Base::kFp : Base::kSecondFp;
}

// On aarch64, gcc 7 gives C code no unwind table, but the frame pointers form a chain. It does not
// say where a frame ends, so a walk that has taken one such step must keep to the chain.
#if defined(__aarch64__)
inline constexpr bool kHasFrameRecords = true;
#else
inline constexpr bool kHasFrameRecords = false;
#endif

constexpr FrameRule frame_record_rule() {
  FrameRule rule;
  rule.caller_sp_base = rule.return_address_base = rule.fp_base[0] = FrameRule::Base::kFp;
  rule.return_address_offset = sizeof(void*);
  rule.caller_sp_offset = 2 * sizeof(void*);
  rule.is_guess = 1;
  return rule;
}

// `module` is the one that holds `pc`, or null. Everything in the rule is kUnknown if there is none
// for `pc`, or only one that needs other registers.
FrameRule find_frame_rule(const Module* module, uintptr_t pc);

// The check on a guess: whether the code before this address is a call.
bool can_be_returned_to(uintptr_t return_address, MemoryGuard& guard);

// From the module's .eh_frame; nothing if that does not cover `pc`.
std::optional<FrameRule> read_dwarf_rule(const Module& module, uintptr_t pc);

// From the .ARM.exidx that 32-bit ARM has in place of .eh_frame; nothing if that does not cover
// `pc`.
std::optional<FrameRule> read_arm_table_rule(const Module& module, uintptr_t pc);

// For a signal that struck at a function's first push, as an overflow of the stack does. A table
// holds only once the frame is complete.
std::optional<FrameRule> rule_before_arm_push(const Module& module, uintptr_t pc);

// gcc gives C code on 32-bit ARM no unwind table unless asked to. What a function pushed can still
// be read from its first instructions. The result is marked as a guess.
FrameRule guess_arm_rule(const Module& module, uintptr_t pc);

// Whether a return address, with its Thumb bit, comes straight after a call.
bool follows_arm_call(uintptr_t return_address, MemoryGuard& guard);

}  // namespace gputrace::record
