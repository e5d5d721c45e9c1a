#include "record/unwind/stack_walk.h"

#include <bit>

#include "record/unwind/frame_rule.h"

namespace gputrace::record {
namespace {

using Base = FrameRule::Base;

// Shared by all threads without a lock: the key is mixed with the rule, so a torn entry is a miss.
class RuleCache {
 public:
  [[gnu::always_inline]] FrameRule rule_for(uintptr_t pc, uint32_t generation) {
    Entry& entry = entries_[(pc * 0x9e3779b97f4a7c15) >> (64U - kIndexBits)];
    const Words words = {entry.low.load(std::memory_order_relaxed),
                         entry.high.load(std::memory_order_relaxed)};
    if (entry.check.load(std::memory_order_relaxed) == check_for(pc, generation, words))
        [[likely]] {
      return std::bit_cast<FrameRule>(words);
    }
    return fill(entry, pc, generation);
  }

 private:
  static constexpr unsigned kIndexBits = 14;
  using Words = std::array<uint64_t, 2>;

  struct Entry {
    std::atomic<uint64_t> check{0};
    std::atomic<uint64_t> low{0};
    std::atomic<uint64_t> high{0};
  };

  static uint64_t check_for(uintptr_t pc, uint32_t generation, const Words& words) {
    return pc + std::rotl(words[0], 21) + std::rotl(words[1], 9) + (uint64_t{generation} << 47U);
  }

  [[gnu::noinline]] static FrameRule fill(Entry& entry, uintptr_t pc, uint32_t generation) {
    FrameRule rule;
    bool in_module = false;
    with_modules([&](Modules modules) {
      const Module* module = module_at(modules, pc);
      in_module = module != nullptr;
      rule = find_frame_rule(module, pc);
    });
    if (!in_module) return rule;  // A module may yet be loaded there.
    const auto words = std::bit_cast<Words>(rule);
    entry.low.store(words[0], std::memory_order_relaxed);
    entry.high.store(words[1], std::memory_order_relaxed);
    entry.check.store(check_for(pc, generation, words), std::memory_order_relaxed);
    return rule;
  }

  std::array<Entry, size_t{1} << kIndexBits> entries_{};
};

constinit RuleCache rules;

class Walker {
 public:
  Walker(const Registers& start, AddressRange own_stack, StackTrail& trail)
      : frame_(start),
        guard_(
            own_stack.contains(start.sp) ? AddressRange{start.sp, own_stack.end} : AddressRange{},
            pages_),
        trail_(trail) {}

  [[nodiscard]] uintptr_t pc() const { return frame_.pc; }

  bool step(const FrameRule& rule) {
    uintptr_t caller_sp = 0;
    if (!locate(rule.caller_sp_base, rule.caller_sp_offset, 0, caller_sp)) return false;
    if (rule.caller_sp_is_stored && !read(caller_sp, caller_sp)) return false;
    // Only a signal can lead to another stack; otherwise a step down is a loop.
    if (caller_sp < frame_.sp && !rule.is_signal_frame) return false;

    uintptr_t pc = frame_.link;
    uintptr_t pc_slot = 0;
    if (rule.return_address_base != Base::kUnchanged &&
        !(locate(rule.return_address_base, rule.return_address_offset, caller_sp, pc_slot) &&
          read(pc_slot, pc))) {
      return false;
    }
    if (!kCallPushesReturnAddress && rule.is_guess && !can_be_returned_to(pc, guard_)) return false;
    // A signal may strike a function that has its return address only in the link register.
    uintptr_t link = 0;
    if (!kCallPushesReturnAddress && rule.is_signal_frame) read(pc_slot - kLinkBeforePcBytes, link);
    restore_frame_pointers(rule, caller_sp);
    frame_ = {code_address(pc) + (rule.is_signal_frame ? 1 : 0), caller_sp, frame_.fp, link};
    return pc != 0;
  }

 private:
  // Optimised code keeps any value in the frame pointer, so it is read only when a rule needs it.
  enum class Fp { kInRegister, kInSlot, kKnown, kLost };

  void restore_frame_pointers(const FrameRule& rule, uintptr_t caller_sp) {
    for (size_t index = 0; index < kFpCount; ++index) {
      if (rule.fp_base[index] == Base::kUnchanged) continue;
      uintptr_t slot = 0;
      const bool found = locate(rule.fp_base[index], rule.fp_offset[index], caller_sp, slot);
      fp_state_[index] = found ? Fp::kInSlot : Fp::kLost;
      frame_.fp[index] = slot;
    }
  }

  bool read(uintptr_t address, uintptr_t& value) {
    if (!guard_.on_stack(address, sizeof value)) [[unlikely]] {
      trail_.abandon();
      if (!guard_.readable(address, sizeof value)) return false;
    }
    value = load<uintptr_t>(address);
    trail_.add(address, value);
    return true;
  }

  bool locate(Base base, int32_t offset, uintptr_t caller_sp, uintptr_t& address) {
    if (base >= Base::kFp) {
      const size_t index = kFpCount > 1 && base == Base::kSecondFp ? 1 : 0;
      uintptr_t& fp = frame_.fp[index];
      Fp& state = fp_state_[index];
      if (state == Fp::kInRegister) trail_.add_fp(index);
      if (state == Fp::kInSlot) state = read(fp, fp) ? Fp::kKnown : Fp::kLost;
      address = fp + static_cast<uintptr_t>(offset);
      return state != Fp::kLost && fp != 0;
    }
    address = (base == Base::kSp ? frame_.sp : caller_sp) + static_cast<uintptr_t>(offset);
    return base == Base::kSp || base == Base::kCallerSp;
  }

  Registers frame_;
  std::array<Fp, kFpCount> fp_state_{};
  KnownPages pages_;
  MemoryGuard guard_;
  StackTrail& trail_;
};

// After a call through a bad pointer, the frame is as any function finds it on entry.
FrameRule rule_on_entry() {
  constexpr auto kPushed = static_cast<int32_t>(kCallPushesReturnAddress ? sizeof(void*) : 0);
  FrameRule rule;
  rule.caller_sp_base = Base::kSp;
  rule.caller_sp_offset = kPushed;
  rule.return_address_base = kCallPushesReturnAddress ? Base::kSp : Base::kUnchanged;
  rule.fp_base.fill(Base::kUnchanged);
  return rule;
}

bool is_unmapped(uintptr_t address) {
  KnownPages pages;
  return !MemoryGuard({}, pages).readable(address, 1);
}

}  // namespace

void walk_stack(Registers registers, AddressRange own_stack, Stack& stack, StackTrail& trail) {
  trail.start(registers);
  Walker walker(registers, own_stack, trail);
  const uint32_t generation = unload_count.load(std::memory_order_relaxed) + 1;
  size_t depth = 0;
  bool sp_is_lost = false;
  for (bool more = true; more && depth < kMostFrames; ++depth) {
    stack.return_addresses[depth] = walker.pc();
    FrameRule rule = rules.rule_for(walker.pc() - 1, generation);
    if (rule.caller_sp_base == Base::kUnknown && depth == 0 && is_unmapped(walker.pc() - 1))
      rule = rule_on_entry();
    if (kHasFrameRecords && (sp_is_lost || rule.is_guess)) {
      sp_is_lost = true;
      rule = frame_record_rule();
    }
    more = walker.step(rule);
  }
  stack.depth = depth;
}

}  // namespace gputrace::record
