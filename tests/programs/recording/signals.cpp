// Programs with signal handlers of their own.
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <string_view>
#include <thread>

#include "scenario.h"

namespace {

int* volatile nowhere = nullptr;
sigjmp_buf recovery;

void say(const char* line) {
  if (write(STDOUT_FILENO, line, strlen(line)) < 0) _exit(97);
}

void handle(int signal, void (*handler)(int), unsigned flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  sigaddset(&action.sa_mask, SIGUSR2);
  sigaction(signal, &action, nullptr);
}

void announce(int /*signal*/) { say("handled\n"); }

// Deprecated in libc's header, and still in old programs.
extern "C" sighandler_t old_sigset(int signal, sighandler_t handler) asm("sigset");
extern "C" int old_siginterrupt(int signal, int interrupts) asm("siginterrupt");

void restore_default(std::string_view way, int number) {
  if (way == "sigaction") handle(number, SIG_DFL);
  if (way == "signal") signal(number, SIG_DFL);
  if (way == "sysv_signal") sysv_signal(number, SIG_DFL);
  if (way == "sigset") old_sigset(number, SIG_DFL);
  if (way == "one_shot") {
    sysv_signal(number, [](int) {});
    raise(number);
  }
}

void set_blocked(int how, int signal) {
  sigset_t only_this;
  sigemptyset(&only_this);
  sigaddset(&only_this, signal);
  pthread_sigmask(how, &only_this, nullptr);
}

void print_signal_state() {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal < 32; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    const char* handler = action.sa_handler == SIG_DFL    ? "default"
                          : action.sa_handler == SIG_IGN  ? "ignored"
                          : action.sa_handler == announce ? "ours"
                                                          : "another";
    uint32_t mask = 0;
    memcpy(&mask, &action.sa_mask, sizeof mask);
    printf("%d %s %x %x %d\n", signal, handler, action.sa_flags, mask,
           sigismember(&blocked, signal));
  }
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  printf("signal stack %d %zu\n", stack.ss_flags, stack.ss_size);
}

}  // namespace

SCENARIO(inspect_handlers) {
  handle(SIGABRT, announce, SA_RESTART);
  handle(SIGBUS, announce, SA_RESETHAND);
  signal(SIGPIPE, SIG_IGN);
  open_gpu();
  print_signal_state();
  printf("%d\n", signal(SIGTERM, announce) == SIG_DFL);
  printf("%d\n", signal(SIGABRT, announce) == announce);
  handle(SIGSEGV, announce, SA_RESETHAND | SA_NODEFER);
  for (const int signal : {SIGTERM, SIGABRT, SIGBUS, SIGPIPE}) raise(signal);
  print_signal_state();
  printf("%d\n", signal(SIGTERM, SIG_DFL) == announce);
  print_signal_state();
  return 0;
}

SCENARIO(inspect_defaults) {
  open_gpu();
  for (const int interrupts : {0, 1}) {
    old_siginterrupt(SIGALRM, interrupts);
    print_signal_state();
    signal(SIGALRM, SIG_DFL);
    print_signal_state();
  }
  for (const char* way : {"sigaction", "signal", "sysv_signal", "sigset", "one_shot"}) {
    restore_default(way, SIGSEGV);
    restore_default(way, SIGTERM);
    print_signal_state();
  }
  struct sigaction all_blocked{};
  sigfillset(&all_blocked.sa_mask);
  sigaction(SIGABRT, &all_blocked, nullptr);
  set_blocked(SIG_BLOCK, SIGTERM);
  printf("%d\n", old_sigset(SIGTERM, SIG_DFL) == SIG_HOLD);
  printf("%d\n", old_sigset(SIGTERM, SIG_DFL) == SIG_DFL);
  printf("%d\n", sysv_signal(SIGSEGV, SIG_ERR) == SIG_ERR);
  printf("%d\n", signal(SIGKILL, SIG_DFL) == SIG_ERR);
  printf("%d\n", signal(1000, SIG_DFL) == SIG_ERR);
  print_signal_state();
  return 0;
}

// A crash handler's last act is to restore the default, and other threads may be crashing too.
SCENARIO(crash_while_default_is_restored) {
  static std::atomic<int> rounds{0};
  open_gpu();
  std::thread([way = arguments[0]] {
    for (;; ++rounds) restore_default(way, SIGSEGV);
  }).detach();
  while (rounds < 100) usleep(100);
  *nowhere = 1;
  return 0;
}

SCENARIO(sigset_lets_in_a_waiting_signal) {
  open_gpu();
  set_blocked(SIG_BLOCK, SIGTERM);
  raise(SIGTERM);
  restore_default("sigset", SIGTERM);
  return 0;
}

// In strict C `signal` sets a one-shot handler, so the second Ctrl-C kills.
SCENARIO(interrupted_twice) {
  open_gpu();
  sysv_signal(SIGINT, announce);
  raise(SIGINT);
  raise(SIGINT);
  return 0;
}

// Without the tracer's handler the process is gone by then.
SCENARIO(signal_is_ignored_too_late) {
  static std::atomic<bool> holding{false};
  open_gpu();
  std::thread([] {
    dl_iterate_phdr(
        [](dl_phdr_info*, size_t, void*) -> int {
          holding = true;
          sleep(1);
          signal(SIGTERM, SIG_IGN);
          handle(SIGTERM, SIG_IGN);
          for (;;) pause();
        },
        nullptr);
  }).detach();
  while (!holding) usleep(100);
  raise(SIGTERM);
  return 0;
}

// As a JVM or a garbage collector does.
SCENARIO(repair_faults) {
  static auto* page =
      static_cast<char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  open_gpu();
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    say(info->si_addr == page ? "repaired\n" : "wrong address\n");
    mprotect(page, 1, PROT_READ | PROT_WRITE);
  };
  sigaction(SIGSEGV, &action, nullptr);
  *static_cast<volatile char*>(page) = 1;
  return 0;
}

SCENARIO(handler_raises_again) {
  open_gpu();
  handle(SIGSEGV, [](int number) {
    say("handled\n");
    signal(number, SIG_DFL);
    raise(number);
  });
  *nowhere = 1;
  return 0;
}

SCENARIO(one_shot_handler) {
  handle(SIGSEGV, announce, SA_RESETHAND);
  open_gpu();
  *nowhere = 1;
  return 0;
}

SCENARIO(abort_handler_returns) {
  open_gpu();
  handle(SIGABRT, announce);
  void* volatile block = malloc(24);
  free(block);
  free(block);
  return 0;
}

SCENARIO(abort_is_survived) {
  open_gpu();
  handle(SIGABRT, [](int) { siglongjmp(recovery, 1); });
  if (sigsetjmp(recovery, 1) == 0) abort();
  return tagged_call(1);
}

// Each assertion's record replaces the last one's, and the kill comes at any point of that.
SCENARIO(killed_among_assertions) {
  static std::atomic<int> rounds{0};
  open_gpu();
  close(STDERR_FILENO);
  handle(SIGABRT, [](int) { siglongjmp(recovery, 1); });
  std::thread([] {
    while (rounds < 10) usleep(100);
    raise(SIGKILL);
  }).detach();
  sigsetjmp(recovery, 1);
  ++rounds;
  assert(nowhere != nullptr);
  return 0;
}

SCENARIO(overflow_with_own_signal_stack) {
  static char room[64 * 1024];
  open_gpu();
  const stack_t stack{room, 0, sizeof room};
  sigaltstack(&stack, nullptr);
  handle(
      SIGSEGV,
      [](int) {
        const char* here = static_cast<char*>(__builtin_frame_address(0));
        _exit(here > room && here < room + sizeof room ? 5 : 6);
      },
      SA_ONSTACK);
  overflow_the_stack();
  return 0;
}

// Libraries put back the signal stack that they found, which to their eyes was none.
SCENARIO(overflow_after_restoring_signal_stack) {
  static char room[64 * 1024];
  open_gpu();
  const stack_t stack{room, 0, sizeof room};
  stack_t found{};
  sigaltstack(&stack, &found);
  sigaltstack(&found, nullptr);
  overflow_the_stack();
  return 0;
}

// With no signal stack set, SA_ONSTACK means the thread's own, where there is plenty of room.
SCENARIO(hungry_handler) {
  open_gpu();
  handle(
      SIGUSR1,
      [](int) {
        volatile char frame[400 * 1024];
        for (volatile char& byte : frame) byte = 0x55;
      },
      SA_ONSTACK);
  raise(SIGUSR1);
  return tagged_call(1);
}

// As interpreters do on Ctrl-C. Most of these jumps leave the tracer halfway through a record.
SCENARIO(jump_out_of_handlers) {
  static volatile int jumps = 0;
  open_gpu();
  const auto call = [](size_t size) { return clSetKernelArg(gpu.kernel, 0, size, nullptr); };
  call(1);
  handle(SIGALRM, [](int) { siglongjmp(recovery, 1); });
  sigsetjmp(recovery, 1);
  jumps = jumps + 1;
  const itimerval soon{{}, {0, 50}};
  for (int calls = 0; jumps <= 300; ++calls) {
    if (calls == 1) setitimer(ITIMER_REAL, &soon, nullptr);
    call(1);
  }
  tagged_call(1);
  std::thread(tagged_call, 2).join();
  return 0;
}

SCENARIO(calls_from_handlers) {
  static volatile sig_atomic_t handled = 0;
  open_gpu();
  handle(SIGALRM, [](int) { handled = handled + (tagged_call(2) == CL_SUCCESS); });
  const itimerval often{{0, 100}, {0, 100}};
  setitimer(ITIMER_REAL, &often, nullptr);
  int wrong = 0;
  while (handled < 300) wrong += clFlush(nullptr) != CL_INVALID_COMMAND_QUEUE;
  signal(SIGALRM, SIG_IGN);
  printf("%d wrong\n", wrong);
  return 0;
}
