#include "record/process/machine.h"
#include "record/unwind/dwarf_cursor.h"
#include "record/unwind/frame_index.h"
#include "record/unwind/frame_rule.h"

namespace gputrace::record {
namespace {

using Base = FrameRule::Base;

enum Instruction : uint8_t {
  kNop,
  kSetLocation,
  kAdvance1,
  kAdvance2,
  kAdvance4,
  kOffsetExtended,
  kRestoreExtended,
  kUndefined,
  kSameValue,
  kRegister,
  kRememberState,
  kRestoreState,
  kDefineCfa,
  kDefineCfaRegister,
  kDefineCfaOffset,
  kDefineCfaExpression,
  kExpression,
  kOffsetExtendedSigned,
  kDefineCfaSigned,
  kDefineCfaOffsetSigned,
  kValueOffset,
  kValueOffsetSigned,
  kValueExpression,
  kNegateReturnAddressSigning = 0x2d,
  kArgumentsSize = 0x2e,
  kAdvance = 0x40,
  kOffset = 0x80,
  kRestore = 0xc0,
};

constexpr uint8_t kOperationDereference = 0x06;
constexpr uint8_t kOperationFirstRegister = 0x70;

struct CommonInformation {
  uintptr_t code_alignment = 0;
  intptr_t data_alignment = 0;
  uintptr_t return_address_register = 0;
  uint8_t pointer_encoding = 0;
  bool has_augmentation = false;
  bool is_signal_frame = false;
  DwarfCursor instructions{{}};
};

DwarfCursor entry_at(AddressRange segment, uintptr_t address) {
  DwarfCursor cursor(segment.contains(address) ? AddressRange{address, segment.end}
                                               : AddressRange{});
  return cursor.take(cursor.fixed<uint32_t>());
}

CommonInformation read_common_information(DwarfCursor cursor) {
  CommonInformation common;
  cursor.fixed<uint32_t>();
  const auto version = cursor.fixed<uint8_t>();
  DwarfCursor letters = cursor;
  while (cursor.fixed<char>() != '\0') {
  }
  common.code_alignment = cursor.unsigned_number();
  common.data_alignment = cursor.signed_number();
  common.return_address_register =
      version == 1 ? cursor.fixed<uint8_t>() : cursor.unsigned_number();
  common.has_augmentation = letters.fixed<char>() == 'z';
  DwarfCursor data = cursor.take(common.has_augmentation ? cursor.unsigned_number() : 0);
  for (char letter = 0; common.has_augmentation && (letter = letters.fixed<char>()) != '\0';) {
    if (letter == 'R') common.pointer_encoding = data.fixed<uint8_t>();
    if (letter == 'L') data.fixed<uint8_t>();
    if (letter == 'P') data.pointer(data.fixed<uint8_t>());
    if (letter == 'S') common.is_signal_frame = true;
  }
  common.instructions = cursor;
  return common;
}

class Interpreter {
 public:
  Interpreter(const CommonInformation& common, uintptr_t function_start, uintptr_t pc)
      : common_(common), location_(function_start), pc_(pc) {
    rule_.fp_base.fill(Base::kUnchanged);
    rule_.return_address_base = Base::kUnchanged;
    rule_.is_signal_frame = common.is_signal_frame;
  }

  FrameRule run(DwarfCursor function_instructions) {
    if (!execute(common_.instructions)) return {};
    initial_ = rule_;
    if (!execute(function_instructions)) return {};
    if (saved_sp_offset_ && !rule_.caller_sp_is_stored) load_sp_from_frame(*saved_sp_offset_);
    return rule_;
  }

 private:
  // Newer kernels' 32-bit signal frames save the stack pointer like any other register.
  void load_sp_from_frame(int32_t offset) {
    const auto rebase = [&](Base& base, FrameRule::SlotOffset& slot_offset) {
      if (base != Base::kCallerSp) return;
      base = rule_.caller_sp_base;
      slot_offset += rule_.caller_sp_offset;
    };
    rebase(rule_.return_address_base, rule_.return_address_offset);
    for (size_t index = 0; index < kFpCount; ++index)
      rebase(rule_.fp_base[index], rule_.fp_offset[index]);
    rule_.caller_sp_offset += offset;
    rule_.caller_sp_is_stored = true;
  }

  bool execute(DwarfCursor code) {
    while (!code.at_end() && location_ <= pc_) {
      const auto byte = code.fixed<uint8_t>();
      const uintptr_t operand = byte & 0x3fU;
      switch (byte & 0xc0U) {
        case kAdvance:
          location_ += operand * common_.code_alignment;
          break;
        case kOffset:
          save(operand, Base::kCallerSp, scaled(code, false));
          break;
        case kRestore:
          restore(operand);
          break;
        default:
          if (!move_or_define(byte, code) && !describe_register(byte, code)) return false;
      }
    }
    return true;
  }

  bool move_or_define(uint8_t instruction, DwarfCursor& code) {
    switch (instruction) {
      case kNop:
      case kNegateReturnAddressSigning:
        break;
      case kArgumentsSize:
        code.unsigned_number();
        break;
      case kSetLocation:
        location_ = code.pointer(common_.pointer_encoding);
        break;
      case kAdvance1:
        location_ += code.fixed<uint8_t>() * common_.code_alignment;
        break;
      case kAdvance2:
        location_ += code.fixed<uint16_t>() * common_.code_alignment;
        break;
      case kAdvance4:
        location_ += code.fixed<uint32_t>() * common_.code_alignment;
        break;
      case kRememberState:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = rule_;
        break;
      case kRestoreState:
        if (depth_ == 0) return false;
        rule_ = remembered_[--depth_];
        break;
      case kDefineCfa:
      case kDefineCfaSigned:
      case kDefineCfaRegister:
        rule_.caller_sp_base = base_for(code.unsigned_number());
        rule_.caller_sp_is_stored = false;
        if (instruction == kDefineCfaRegister) break;
        [[fallthrough]];
      case kDefineCfaOffset:
      case kDefineCfaOffsetSigned:
        rule_.caller_sp_offset = instruction == kDefineCfa || instruction == kDefineCfaOffset
                                     ? static_cast<int32_t>(code.unsigned_number())
                                     : scaled(code, true);
        break;
      case kDefineCfaExpression: {
        const Expression expression = read_expression(code);
        rule_.caller_sp_base = expression.base;
        rule_.caller_sp_offset = expression.offset;
        rule_.caller_sp_is_stored = expression.dereferenced;
        break;
      }
      default:
        return false;
    }
    return true;
  }

  bool describe_register(uint8_t instruction, DwarfCursor& code) {
    const uintptr_t target = code.unsigned_number();
    switch (instruction) {
      case kOffsetExtended:
        save(target, Base::kCallerSp, scaled(code, false));
        break;
      case kOffsetExtendedSigned:
        save(target, Base::kCallerSp, scaled(code, true));
        break;
      case kRestoreExtended:
        restore(target);
        break;
      case kSameValue:
        save(target, Base::kUnchanged, 0);
        break;
      case kRegister:
      case kValueOffset:
      case kValueOffsetSigned:
        code.unsigned_number();
        [[fallthrough]];
      case kUndefined:
        save(target, Base::kUnknown, 0);
        break;
      case kExpression:
      case kValueExpression: {
        const Expression expression = read_expression(code);
        const bool usable = instruction == kExpression && !expression.dereferenced;
        save(target, usable ? expression.base : Base::kUnknown, expression.offset);
        break;
      }
      default:
        return false;
    }
    return true;
  }

  struct Expression {
    Base base;
    int32_t offset;
    bool dereferenced;
  };

  // Compilers and signal frames use one form: a register plus an offset, perhaps dereferenced.
  static Expression read_expression(DwarfCursor& code) {
    DwarfCursor operations = code.take(code.unsigned_number());
    const Base base = base_for(uintptr_t{operations.fixed<uint8_t>()} - kOperationFirstRegister);
    const auto offset = static_cast<int32_t>(operations.signed_number());
    const bool has_more = !operations.at_end();
    const bool dereferenced = operations.fixed<uint8_t>() == kOperationDereference;
    return {has_more == dereferenced && operations.at_end() ? base : Base::kUnknown, offset,
            dereferenced};
  }

  int32_t scaled(DwarfCursor& code, bool is_signed) const {
    const intptr_t factor =
        is_signed ? code.signed_number() : static_cast<intptr_t>(code.unsigned_number());
    return static_cast<int32_t>(factor * common_.data_alignment);
  }

  void save(uintptr_t target, Base base, int32_t offset) {
    if (const size_t index = fp_index(target); index < kFpCount) {
      rule_.fp_base[index] = base;
      rule_.fp_offset[index] = offset;
    } else if (target == common_.return_address_register) {
      rule_.return_address_base = base;
      rule_.return_address_offset = offset;
    } else if (target == kDwarfSp && base == Base::kCallerSp && common_.is_signal_frame) {
      saved_sp_offset_ = offset;
    }
  }

  void restore(uintptr_t target) {
    if (const size_t index = fp_index(target); index < kFpCount) {
      save(target, initial_.fp_base[index], initial_.fp_offset[index]);
    } else if (target == common_.return_address_register) {
      save(target, initial_.return_address_base, initial_.return_address_offset);
    }
  }

  const CommonInformation& common_;
  uintptr_t location_;
  uintptr_t pc_;
  FrameRule rule_;
  FrameRule initial_;
  std::optional<int32_t> saved_sp_offset_;
  std::array<FrameRule, 8> remembered_{};
  size_t depth_ = 0;
};

}  // namespace

std::optional<FrameRule> read_dwarf_rule(const Module& module, uintptr_t pc) {
  const uintptr_t address = find_frame_entry(module, pc);
  const AddressRange segment = readable_segment_at(module, address);
  DwarfCursor entry = entry_at(segment, address);
  if (entry.at_end()) return std::nullopt;
  const uintptr_t link = entry.position();
  const CommonInformation common =
      read_common_information(entry_at(segment, link - entry.fixed<uint32_t>()));
  const uintptr_t function_start = entry.pointer(common.pointer_encoding);
  if (pc - function_start >= entry.pointer(common.pointer_encoding & 0x0fU)) return std::nullopt;
  if (common.has_augmentation) entry.take(entry.unsigned_number());
  return Interpreter(common, function_start, pc).run(entry);
}

}  // namespace gputrace::record
