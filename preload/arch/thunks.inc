// Entry points of wrapped functions. Each pushes its binding's number onto a thread-local word and
// jumps to the wrapper for its signature, which pops it. Pushing rather than storing keeps the number
// safe from a signal handler that makes a call in between.
#include "preload/arch/limits.h"

#if defined(__x86_64__)
#include "preload/arch/x86_64.inc"
#elif defined(__i386__)
#include "preload/arch/i386.inc"
#elif defined(__aarch64__)
#include "preload/arch/aarch64.inc"
#elif defined(__arm__)
#include "preload/arch/arm.inc"
#endif

.section .note.GNU-stack, "", %progbits
.text

.macro HIDDEN_LABEL name
  .globl \name
  .hidden \name
\name:
.endm

// The functions of libc that we step in front of without leaving a frame: dlopen and dlsym act on
// their caller's address, and an abort should look the same in a core dump.
.irp name, dlopen, dlsym, dlvsym, dladdr, dladdr1, __assert_fail, abort, exit, _exit, _Exit, quick_exit, chdir, fchdir, execl, execle, execlp, execv, execve, execvp, execvpe, fexecve, setuid, seteuid, setreuid, setresuid, chroot, prctl, sigprocmask, pthread_sigmask
  .globl \name
  .type \name, %function
\name:
  DETOUR gputrace_before_\name
  .size \name, . - \name
.endr

// Handed out at run time, by dlsym and its like.
  .balign GPUTRACE_THUNK_BYTES
HIDDEN_LABEL gputrace_binding_thunks
  .set binding, 0
.rept GPUTRACE_MOST_BINDINGS
  PUSH_BINDING (EXPORT_COUNT+binding)
  JUMP_THROUGH_TABLE binding
  .balign GPUTRACE_THUNK_BYTES
  .set binding, binding + 1
.endr

// Exported under the libraries' own symbol versions; the generated file lists them.
HIDDEN_LABEL gputrace_export_thunks
.macro EXPORT number, wrapper
  .globl gputrace_export_\number
  .type gputrace_export_\number, %function
gputrace_export_\number:
  PUSH_BINDING \number
  JUMP \wrapper
  .balign GPUTRACE_THUNK_BYTES
.endm
