#include "record/unwind/frame_rule.h"

#if defined(__arm__)

#include <bit>

#include "record/unwind/arm_frame.h"
#include "record/unwind/frame_index.h"

namespace gputrace::record {
namespace {

constexpr uintptr_t kLongestFunctionBytes = 32 * 1024;
constexpr uint32_t kLinkBit = 1U << ArmFrame::kLink;

struct Instruction {
  enum class Kind { kOther, kPush, kReserve, kSetFp, kMoveSp, kCall, kPop, kReturn };

  Kind kind = Kind::kOther;
  uint32_t value = 0;  // A bit for each register pushed or popped, or a number of bytes.
  uintptr_t size_bytes = 4;
};
using Kind = Instruction::Kind;

Instruction decode_arm(uint32_t code) {
  const uint32_t constant = std::rotr(code & 0xffU, static_cast<int>((code >> 7U) & 0x1eU));
  if (code >> 16U == 0xe92d) return {Kind::kPush, code & 0xffffU};
  if ((code & 0xffff0fff) == 0xe52d0004) return {Kind::kPush, 1U << ((code >> 12U) & 0xfU)};
  if ((code & 0xffbf0e00) == 0xed2d0a00) return {Kind::kReserve, 4 * (code & 0xffU)};
  if (code >> 12U == 0xe24dd) return {Kind::kReserve, constant};
  if (code >> 12U == 0xe28db) return {Kind::kSetFp, constant};
  if (code >> 12U == 0xe04dd || code >> 4U == 0xe1a0d00) return {Kind::kMoveSp};
  if (code >> 16U == 0xe8bd) return {Kind::kPop, code & 0xffffU};
  if ((code & 0xffff0fff) == 0xe49d0004) return {Kind::kPop, 1U << ((code >> 12U) & 0xfU)};
  if (code == 0xe12fff1e) return {Kind::kReturn};
  const bool is_call =
      (code & 0x0f000000) == 0x0b000000 || code >> 24U == 0xfa || (code & 0x0ffffff0) == 0x012fff30;
  return {is_call ? Kind::kCall : Kind::kOther};
}

Instruction decode_short_thumb(uint32_t code) {
  if (code >> 9U == 0x5a) return {Kind::kPush, (code & 0xffU) | (code & 0x100U) << 6U, 2};
  if (code >> 7U == 0x161) return {Kind::kReserve, 4 * (code & 0x7fU), 2};
  if (code >> 8U == 0xaf) return {Kind::kSetFp, 4 * (code & 0xffU), 2};
  if (code == 0x466f) return {Kind::kSetFp, 0, 2};
  if ((code & 0xff87) == 0x4685) return {Kind::kMoveSp, 0, 2};
  if (code >> 9U == 0x5e) return {Kind::kPop, (code & 0xffU) | (code & 0x100U) << 7U, 2};
  if (code == 0x4770) return {Kind::kReturn, 0, 2};
  return {(code & 0xff87) == 0x4780 ? Kind::kCall : Kind::kOther, 0, 2};
}

Instruction decode_thumb(uint32_t halves) {
  if ((halves & 0xffffU) < 0xe800) return decode_short_thumb(halves & 0xffffU);
  const uint32_t code = std::rotl(halves, 16);
  const uint32_t plain = ((code >> 15U) & 0x800U) | ((code >> 4U) & 0x700U) | (code & 0xffU);
  const uint32_t rotated =
      plain < 0x100 ? plain : std::rotr(0x80U | (plain & 0x7fU), static_cast<int>(plain >> 7U));
  if (code >> 16U == 0xe92d) return {Kind::kPush, code & 0xffffU};
  if (code == 0xf84ded04) return {Kind::kPush, kLinkBit};
  if ((code & 0xffbf0e00) == 0xed2d0a00) return {Kind::kReserve, 4 * (code & 0xffU)};
  if ((code & 0xfbef8f00) == 0xf1ad0d00) return {Kind::kReserve, rotated};
  if ((code & 0xfbff8f00) == 0xf2ad0d00) return {Kind::kReserve, plain};
  if ((code & 0xfbef8f00) == 0xf10d0700) return {Kind::kSetFp, rotated};
  if ((code & 0xfbff8f00) == 0xf20d0700) return {Kind::kSetFp, plain};
  if ((code & 0xffef0f00) == 0xebad0d00) return {Kind::kMoveSp};
  if (code >> 16U == 0xe8bd) return {Kind::kPop, code & 0xffffU};
  if ((code & 0xffff0fff) == 0xf85d0b04) return {Kind::kPop, 1U << ((code >> 12U) & 0xfU)};
  return {(code & 0xf800c000) == 0xf000c000 ? Kind::kCall : Kind::kOther};
}

struct Code {
  AddressRange segment;
  bool is_thumb;

  [[nodiscard]] uintptr_t alignment() const { return is_thumb ? 2 : 4; }
  [[nodiscard]] Instruction at(uintptr_t address) const {
    if (!segment.contains(address, sizeof(uint32_t))) return {};
    const auto code = load<uint32_t>(address);
    return is_thumb ? decode_thumb(code) : decode_arm(code);
  }
};

// Nearly all ARM instructions start with the condition "always", and few pairs of Thumb ones do.
bool looks_like_thumb(AddressRange segment, uintptr_t end) {
  using Words = std::array<uint32_t, 6>;
  if (end % 4 != 0 || !segment.contains(end - sizeof(Words), sizeof(Words))) return true;
  int always = 0;
  for (const uint32_t word : load<Words>(end - sizeof(Words))) always += word >> 28U == 0xe ? 1 : 0;
  return always < 4;
}

// A call is looked up by its last byte, and an interrupted instruction by its first.
bool was_interrupted(uintptr_t pc) { return pc % 2 == 0; }

// A list with sp or pc in it is data, or the frame of a long obsolete calling standard.
bool opens_frame(const Instruction& instruction) {
  return instruction.kind == Kind::kPush && instruction.value >> ArmFrame::kSp == 2;
}

// Variadic functions push their register arguments first, and others make room for a split one.
int32_t bytes_before_push(const Code& code, uintptr_t push) {
  constexpr uintptr_t kNearBytes = 16;  // The compiler may put other instructions between.
  for (uintptr_t back = code.alignment(); back <= kNearBytes; back += code.alignment()) {
    const auto [kind, value, size_bytes] = code.at(push - back);
    if (kind == Kind::kPush && value >> 3U == 1) return 4 * std::popcount(value);
    if (kind == Kind::kReserve && value <= 16) return static_cast<int32_t>(value);
    if (kind != Kind::kOther && size_bytes <= back) break;
  }
  return 0;
}

FrameRule as_guess(const ArmFrame& frame) {
  FrameRule rule = frame.rule();
  rule.is_guess = 1;
  return rule;
}

FrameRule rule_from_prologue(const Code& code, uintptr_t push, uintptr_t end) {
  int32_t reserved_bytes = 0;
  std::optional<int32_t> bytes_above_fp;
  bool in_prologue = true;
  bool sp_moves = false;
  for (uintptr_t address = push; address < end; address += code.at(address).size_bytes) {
    const Instruction instruction = code.at(address);
    const auto bytes = static_cast<int32_t>(instruction.value);
    if (instruction.kind == Kind::kMoveSp) sp_moves = true;
    if (sp_moves || instruction.kind == Kind::kCall || instruction.kind == Kind::kPop)
      in_prologue = false;
    if (in_prologue && instruction.kind == Kind::kReserve) reserved_bytes += bytes;
    if (in_prologue && instruction.kind == Kind::kSetFp && !bytes_above_fp)
      bytes_above_fp = reserved_bytes - bytes;
  }
  // The register is an ordinary one unless the function needs a frame pointer.
  if (sp_moves && !bytes_above_fp) return {};
  ArmFrame frame;
  frame.release(reserved_bytes);
  if (sp_moves) frame.start_from(kDwarfFps[code.is_thumb ? 0 : 1], *bytes_above_fp);
  frame.pop(code.at(push).value);
  frame.release(bytes_before_push(code, push));
  return as_guess(frame);
}

enum class Pushed { kNothing, kOtherRegisters, kLink };

// A function that calls none may have no frame. What it goes on to do shows whether it has.
Pushed what_is_pushed(const Code& code, uintptr_t pc) {
  for (uintptr_t next = pc; next - pc < kLongestFunctionBytes; next += code.at(next).size_bytes) {
    const Instruction instruction = code.at(next);
    if (instruction.kind == Kind::kReturn || instruction.kind == Kind::kPush) break;
    if (instruction.kind == Kind::kCall) return Pushed::kLink;
    if (instruction.kind == Kind::kPop)
      return instruction.value >= kLinkBit ? Pushed::kLink : Pushed::kOtherRegisters;
  }
  return Pushed::kNothing;
}

}  // namespace

std::optional<FrameRule> rule_before_arm_push(const Module& module, uintptr_t pc) {
  const AddressRange segment = readable_segment_at(module, pc);
  const Code code{segment, looks_like_thumb(segment, pc)};
  if (!was_interrupted(pc) || !opens_frame(code.at(pc))) return std::nullopt;
  ArmFrame frame;
  frame.release(bytes_before_push(code, pc));
  return frame.rule();
}

FrameRule guess_arm_rule(const Module& module, uintptr_t pc) {
  const uintptr_t end = was_interrupted(pc) ? pc : pc + 1;
  const AddressRange segment = readable_segment_at(module, pc);
  const Code code{segment, looks_like_thumb(segment, end)};
  const Pushed pushed = was_interrupted(pc) ? what_is_pushed(code, pc) : Pushed::kLink;
  if (pushed == Pushed::kNothing) return as_guess(ArmFrame());
  for (uintptr_t back = code.alignment(); back < kLongestFunctionBytes; back += code.alignment()) {
    const Instruction instruction = code.at(end - back);
    if (pushed == Pushed::kLink ? opens_frame(instruction) : instruction.kind == Kind::kPush)
      return rule_from_prologue(code, end - back, end);
  }
  return {};
}

bool follows_arm_call(uintptr_t return_address, MemoryGuard& guard) {
  const std::optional<uint32_t> code = guard.read<uint32_t>(code_address(return_address) - 4);
  if (!code) return false;
  if (return_address % 2 == 0) return decode_arm(*code).kind == Kind::kCall;
  const Instruction wide = decode_thumb(*code);
  return (wide.kind == Kind::kCall && wide.size_bytes == 4) ||
         decode_short_thumb(*code >> 16U).kind == Kind::kCall;
}

}  // namespace gputrace::record

#endif
