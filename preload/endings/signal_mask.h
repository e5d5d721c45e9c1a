#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

// This thread's blocked signals.
namespace gputrace::preload {

inline bool is_blocked(int signal) {
  uint64_t blocked = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sizeof blocked);
  return ((blocked >> (signal - 1)) & 1U) != 0;
}

inline void set_blocked(int how, int signal) {
  const uint64_t only_this = uint64_t{1} << (signal - 1);
  syscall(SYS_rt_sigprocmask, how, &only_this, nullptr, sizeof only_this);
}

}  // namespace gputrace::preload
