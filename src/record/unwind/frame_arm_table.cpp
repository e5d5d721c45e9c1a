// Follows the "Exception Handling ABI for the Arm Architecture".
#include "record/unwind/frame_rule.h"

#if defined(__arm__)

#include <algorithm>

#include "record/unwind/arm_frame.h"
#include "record/unwind/dwarf_cursor.h"
#include "record/unwind/frame_index.h"

namespace gputrace::record {
namespace {

constexpr uint32_t kCannotUnwind = 1;
constexpr uint32_t kIsCompact = 0x80000000;
constexpr uint8_t kFinish = 0xb0;

struct Row {
  uint32_t function;
  uint32_t entry;
};

// The word is a 31-bit offset from its own place.
uintptr_t target_of(const uint32_t& word) {
  return reinterpret_cast<uintptr_t>(&word) +
         static_cast<uintptr_t>(static_cast<int32_t>(word << 1U) >> 1);
}

// An entry's bytes, from the most significant of each word down.
class Instructions {
 public:
  explicit Instructions(DwarfCursor entry) : rest_(entry), word_(rest_.fixed<uint32_t>()) {
    uint32_t more_words = 0;
    if ((word_ & kIsCompact) == 0) {  // A personality routine's address, and then gcc's layout.
      word_ = rest_.fixed<uint32_t>();
      more_words = next();
    } else if (next() != kIsCompact >> 24U) {
      more_words = next();
    }
    rest_ = rest_.take(more_words * sizeof word_);
  }

  uint8_t next() {
    if (bytes_left_ == 0) {
      if (rest_.at_end()) return kFinish;
      word_ = rest_.fixed<uint32_t>();
      bytes_left_ = sizeof word_;
    }
    return static_cast<uint8_t>(word_ >> (8 * --bytes_left_));
  }

  int32_t next_number() {
    uint32_t number = 0;
    for (unsigned shift = 0; shift < 28; shift += 7) {
      const uint8_t byte = next();
      number |= (byte & 0x7fU) << shift;
      if ((byte & 0x80U) == 0) break;
    }
    return static_cast<int32_t>(number);
  }

 private:
  DwarfCursor rest_;
  uint32_t word_;
  unsigned bytes_left_ = sizeof word_;
};

// Those that pop floating-point registers, of which only the size matters.
bool skip_vector_registers(uint8_t instruction, Instructions& code, ArmFrame& frame) {
  const bool has_range = instruction == 0xb3 || instruction == 0xc8 || instruction == 0xc9;
  if (!has_range && (instruction & 0xf8) != 0xb8 && (instruction & 0xf8) != 0xd0) return false;
  const int count = 1 + (has_range ? code.next() & 0x0f : instruction & 0x07);
  frame.release(8 * count + (instruction < 0xc0 ? 4 : 0));
  return true;
}

bool execute(uint8_t instruction, Instructions& code, ArmFrame& frame) {
  const unsigned low_bits = instruction & 0x0fU;
  if (instruction < 0x80) {
    frame.release((instruction < 0x40 ? 4 : -4) * ((instruction & 0x3f) + 1));
  } else if (instruction < 0x90) {
    const uint32_t registers = (low_bits << 8U | code.next()) << 4U;
    frame.pop(registers);
    return registers != 0;  // None marks the outermost frame.
  } else if (instruction < 0xa0) {
    frame.start_from(low_bits);
  } else if (instruction < 0xb0) {
    frame.pop(((2U << (low_bits & 7U)) - 1) << 4U | (low_bits >> 3U) << ArmFrame::kLink);
  } else if (instruction == 0xb1) {
    frame.pop(code.next() & 0x0fU);
  } else if (instruction == 0xb2) {
    frame.release(0x204 + 4 * code.next_number());
  } else {
    return skip_vector_registers(instruction, code, frame);
  }
  return true;
}

}  // namespace

std::optional<FrameRule> read_arm_table_rule(const Module& module, uintptr_t pc) {
  const AddressRange index = table_segment(module, PT_ARM_EXIDX);
  const std::span rows(as_pointer<Row>(index.begin), (index.end - index.begin) / sizeof(Row));
  const auto next = std::ranges::upper_bound(
      rows, pc, {}, [](const Row& row) { return target_of(row.function); });
  if (next == rows.begin() || (next - 1)->entry == kCannotUnwind) return std::nullopt;

  const uint32_t& entry = (next - 1)->entry;
  const uintptr_t address =
      (entry & kIsCompact) != 0 ? reinterpret_cast<uintptr_t>(&entry) : target_of(entry);
  const AddressRange segment = readable_segment_at(module, address);
  if (!segment.contains(address)) return std::nullopt;
  Instructions code(DwarfCursor({address, segment.end}));
  ArmFrame frame;
  for (uint8_t instruction = 0; (instruction = code.next()) != kFinish;) {
    if (!execute(instruction, code, frame)) return FrameRule();
  }
  return frame.rule();
}

}  // namespace gputrace::record

#endif
