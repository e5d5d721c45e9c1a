#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>

// What unwinding and guarded reads need to know about the processor.
namespace gputrace::record {

// The registers that may serve as a frame pointer, by DWARF's numbers. On 32-bit ARM, Thumb code
// uses r7 and ARM code r11.
#if defined(__x86_64__)
inline constexpr std::array<uintptr_t, 1> kDwarfFps = {6};
#elif defined(__i386__)
inline constexpr std::array<uintptr_t, 1> kDwarfFps = {5};
#elif defined(__aarch64__)
inline constexpr std::array<uintptr_t, 1> kDwarfFps = {29};
#elif defined(__arm__)
inline constexpr std::array<uintptr_t, 2> kDwarfFps = {7, 11};
#else
#error "gputrace does not know this processor: see record/process/machine.h and preload/arch/"
#endif
inline constexpr size_t kFpCount = kDwarfFps.size();

struct Registers {
  uintptr_t pc = 0;  // Past the instruction of interest, as a return address is.
  uintptr_t sp = 0;
  std::array<uintptr_t, kFpCount> fp{};
  uintptr_t link = 0;  // Only where a signal interrupted a processor that has a link register.
};

#if defined(__x86_64__)
inline constexpr uintptr_t kDwarfSp = 7;
inline constexpr bool kCallPushesReturnAddress = true;
inline constexpr uintptr_t kLinkBeforePcBytes = 0;

inline Registers interrupted_registers(const ucontext_t& context) {
  const auto saved = [&](int name) {
    return static_cast<uintptr_t>(context.uc_mcontext.gregs[name]);
  };
  return {saved(REG_RIP) + 1, saved(REG_RSP), {saved(REG_RBP)}};
}

inline void resume_at(ucontext_t& context, uintptr_t pc) {
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(pc);
}

#define GPUTRACE_PLAIN_CODE ""
#define GPUTRACE_TOUCH_AND_RETURN_TRUE "movb (%rdi), %al; movl $1, %eax; ret\n"
#define GPUTRACE_RETURN_FALSE "xorl %eax, %eax; ret\n"
#elif defined(__i386__)
inline constexpr uintptr_t kDwarfSp = 4;
inline constexpr bool kCallPushesReturnAddress = true;
inline constexpr uintptr_t kLinkBeforePcBytes = 0;

inline Registers interrupted_registers(const ucontext_t& context) {
  const auto saved = [&](int name) {
    return static_cast<uintptr_t>(context.uc_mcontext.gregs[name]);
  };
  return {saved(REG_EIP) + 1, saved(REG_ESP), {saved(REG_EBP)}};
}

inline void resume_at(ucontext_t& context, uintptr_t pc) {
  context.uc_mcontext.gregs[REG_EIP] = static_cast<greg_t>(pc);
}

#define GPUTRACE_PLAIN_CODE ""
#define GPUTRACE_TOUCH_AND_RETURN_TRUE "movl 4(%esp), %eax; movb (%eax), %al; movl $1, %eax; ret\n"
#define GPUTRACE_RETURN_FALSE "xorl %eax, %eax; ret\n"
#elif defined(__aarch64__)
inline constexpr uintptr_t kDwarfSp = 31;
inline constexpr bool kCallPushesReturnAddress = false;
// Where a signal's frame has the link register, relative to the program counter.
inline constexpr uintptr_t kLinkBeforePcBytes = 16;

inline Registers interrupted_registers(const ucontext_t& context) {
  const mcontext_t& saved = context.uc_mcontext;
  return {saved.pc + 1, saved.sp, {saved.regs[29]}, saved.regs[30]};
}

inline void resume_at(ucontext_t& context, uintptr_t pc) { context.uc_mcontext.pc = pc; }

#define GPUTRACE_PLAIN_CODE ".balign 4\n"
#define GPUTRACE_TOUCH_AND_RETURN_TRUE "ldrb w0, [x0]; mov w0, #1; ret\n"
#define GPUTRACE_RETURN_FALSE "mov w0, #0; ret\n"
#elif defined(__arm__)
inline constexpr uintptr_t kDwarfSp = 13;
inline constexpr bool kCallPushesReturnAddress = false;
inline constexpr uintptr_t kLinkBeforePcBytes = 4;

// A frame here has no fixed place for its caller's frame pointers. So our code leaves both alone,
// and they are still the caller's when we read them.
register uintptr_t thumb_frame_pointer asm("r7");
register uintptr_t arm_frame_pointer asm("r11");

inline Registers interrupted_registers(const ucontext_t& context) {
  const mcontext_t& saved = context.uc_mcontext;
  return {saved.arm_pc + 1, saved.arm_sp, {saved.arm_r7, saved.arm_fp}, saved.arm_lr};
}

inline void resume_at(ucontext_t& context, uintptr_t pc) { context.uc_mcontext.arm_pc = pc; }

#define GPUTRACE_PLAIN_CODE ".arm\n.balign 4\n"
#define GPUTRACE_TOUCH_AND_RETURN_TRUE "ldrb r0, [r0]; mov r0, #1; bx lr\n"
#define GPUTRACE_RETURN_FALSE "mov r0, #0; bx lr\n"
#endif

// A return address less what is not address: a signature on aarch64, the Thumb bit on 32-bit ARM.
inline uintptr_t code_address(uintptr_t return_address) {
#if defined(__aarch64__)
  register uintptr_t link asm("x30") = return_address;
  asm("hint #7" : "+r"(link));  // xpaclri, which does nothing where pointers are not signed.
  return link;
#elif defined(__arm__)
  return return_address & ~uintptr_t{1};
#else
  return return_address;
#endif
}

// The caller of the function that this is inlined into.
[[gnu::always_inline]] inline Registers caller_registers() {
  return {code_address(reinterpret_cast<uintptr_t>(__builtin_return_address(0))),
          reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),
#if defined(__arm__)
          {thumb_frame_pointer, arm_frame_pointer}};
#else
          {*static_cast<uintptr_t*>(__builtin_frame_address(0))}};
#endif
}

}  // namespace gputrace::record
