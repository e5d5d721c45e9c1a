#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>

// This thread's blocked signals.
namespace gputrace::record {

inline bool is_blocked(int signal) {
  uint64_t blocked = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sizeof blocked);
  return ((blocked >> (signal - 1)) & 1U) != 0;
}

// Returns whether it was blocked.
[[gnu::noinline]] inline bool set_blocked(int how, int signal) {
  const uint64_t only_this = uint64_t{1} << (signal - 1);
  uint64_t blocked = 0;
  syscall(SYS_rt_sigprocmask, how, &only_this, &blocked, sizeof only_this);
  return (blocked & only_this) != 0;
}

// Set once a SIGBUS that the trace's mapping causes would reach our handler.
constinit inline std::atomic<bool> bus_errors_are_watched{false};

enum class BusMask : uint8_t { kUnknown, kOpen, kOpenedByUs };
// Back to unknown whenever the program changes its mask.
constinit inline thread_local BusMask bus_mask = BusMask::kUnknown;

// A store to a trace that was cut short is a SIGBUS, which kills a thread that blocks it. So such a
// thread has it unblocked while the tracer writes, and only then.
class BusErrorsLetIn {
 public:
  BusErrorsLetIn() {
    if (bus_mask != BusMask::kUnknown || !bus_errors_are_watched.load(std::memory_order_relaxed))
        [[likely]] {
      return;
    }
    bus_mask = BusMask::kOpenedByUs;
    was_blocked_ = set_blocked(SIG_UNBLOCK, SIGBUS);
    if (!was_blocked_) bus_mask = BusMask::kOpen;
  }
  BusErrorsLetIn(const BusErrorsLetIn&) = delete;
  BusErrorsLetIn& operator=(const BusErrorsLetIn&) = delete;

  ~BusErrorsLetIn() {
    if (!was_blocked_) [[likely]]
      return;
    set_blocked(SIG_BLOCK, SIGBUS);
    bus_mask = BusMask::kUnknown;
  }

 private:
  bool was_blocked_ = false;
};

}  // namespace gputrace::record
