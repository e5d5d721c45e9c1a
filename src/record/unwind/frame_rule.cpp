#include "record/unwind/frame_rule.h"

#include <csignal>

namespace gputrace::record {
namespace {

#if defined(__aarch64__)
constexpr uint64_t kCallRtSigreturn = 0xd4000001'd2801168;  // mov x8, #139; svc #0

// The kernel's code for a handler to return to has no table, or one that skips the interrupted
// function. So it is known by its instructions, as libgcc and gdb know it.
std::optional<FrameRule> signal_return_rule(uintptr_t return_address) {
  constexpr size_t kSaved = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);
  KnownPages pages;
  if (MemoryGuard({}, pages).read<uint64_t>(return_address) != kCallRtSigreturn)
    return std::nullopt;
  FrameRule rule;
  rule.caller_sp_base = rule.return_address_base = rule.fp_base[0] = FrameRule::Base::kSp;
  rule.caller_sp_offset = kSaved + offsetof(mcontext_t, sp);
  rule.return_address_offset = kSaved + offsetof(mcontext_t, pc);
  rule.fp_offset[0] = kSaved + offsetof(mcontext_t, regs[29]);
  rule.caller_sp_is_stored = 1;
  rule.is_signal_frame = 1;
  return rule;
}
#endif

}  // namespace

FrameRule find_frame_rule(const Module* module, uintptr_t pc) {
#if defined(__aarch64__)
  if (const auto rule = signal_return_rule(pc + 1)) return *rule;
#endif
  if (module == nullptr) return {};
#if defined(__i386__)
  // A handler returns to the first byte of the kernel's code, and newer kernels' tables do not
  // cover the byte before it.
  if (const auto rule = read_dwarf_rule(*module, pc + 1); rule && rule->is_signal_frame)
    return *rule;
#elif defined(__arm__)
  if (const auto rule = rule_before_arm_push(*module, pc)) return *rule;
  if (const auto rule = read_arm_table_rule(*module, pc)) return *rule;
#endif
  if (const auto rule = read_dwarf_rule(*module, pc)) return *rule;
#if defined(__arm__)
  return guess_arm_rule(*module, pc);
#else
  return kHasFrameRecords ? frame_record_rule() : FrameRule();
#endif
}

bool can_be_returned_to([[maybe_unused]] uintptr_t return_address,
                        [[maybe_unused]] MemoryGuard& guard) {
#if defined(__aarch64__)
  const uintptr_t address = code_address(return_address);
  const uint32_t before = guard.read<uint32_t>(address - 4).value_or(0);
  const bool is_call = before >> 26U == 0x25 || (before & 0xfefff000) == 0xd63f0000;  // bl, blr
  return is_call || guard.read<uint64_t>(address) == kCallRtSigreturn;
#elif defined(__arm__)
  return follows_arm_call(return_address, guard);
#else
  return true;
#endif
}

}  // namespace gputrace::record
