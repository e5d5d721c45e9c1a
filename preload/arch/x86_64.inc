.macro PUSH_BINDING number
  mov gputrace_pending_bindings@gottpoff(%rip), %r11
  imul $0x10000, %fs:(%r11), %rax
  mov $\number, %ax
  mov %rax, %fs:(%r11)
.endm

.macro JUMP target
  jmp \target
.endm

.macro JUMP_THROUGH_TABLE index
  jmp *gputrace_binding_wrappers + 8 * \index(%rip)
.endm

// Calls `handler` with the saved arguments and the caller's registers, then jumps to the address that
// it returns, with the arguments as it left them.
.macro DETOUR handler
  .cfi_startproc
  sub $88, %rsp
  .cfi_adjust_cfa_offset 88
  mov %rdi, 0(%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
  mov 88(%rsp), %rax
  mov %rax, 48(%rsp)
  lea 96(%rsp), %rax
  mov %rax, 56(%rsp)
  mov %rbp, 64(%rsp)
  movq $0, 72(%rsp)
  mov %rsp, %rdi
  lea 48(%rsp), %rsi
  call \handler
  mov %rax, %r11
  mov 0(%rsp), %rdi
  mov 8(%rsp), %rsi
  mov 16(%rsp), %rdx
  mov 24(%rsp), %rcx
  mov 32(%rsp), %r8
  mov 40(%rsp), %r9
  xor %eax, %eax  // For execl: no vector registers hold arguments.
  add $88, %rsp
  .cfi_adjust_cfa_offset -88
  jmp *%r11
  .cfi_endproc
.endm
