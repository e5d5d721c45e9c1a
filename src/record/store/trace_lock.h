#pragma once

#include <atomic>

#include "record/process/system.h"

namespace gputrace::record {

// One lock for each `Guarded`. It gives up rather than hang the program, so test it before use.
template <class Guarded>
class TimedLock {
 public:
  TimedLock() {
    // A signal handler may have interrupted this very thread while it held the lock.
    if (wanted_by_this_thread) return;
    wanted_by_this_thread = wanted_ = true;
    for (int attempt = 0; attempt < kSpins + kSleeps; ++attempt) {
      held_ = !taken.load(std::memory_order_relaxed) &&
              !taken.exchange(true, std::memory_order_acquire);
      if (held_) return;
      if (attempt < kSpins) continue;
      if (abandoned.load(std::memory_order_relaxed)) return;
      sleep_briefly();
    }
    abandoned.store(true, std::memory_order_relaxed);
  }

  TimedLock(const TimedLock&) = delete;
  TimedLock& operator=(const TimedLock&) = delete;

  ~TimedLock() {
    if (held_) {
      abandoned.store(false, std::memory_order_relaxed);
      taken.store(false, std::memory_order_release);
    }
    if (wanted_) wanted_by_this_thread = false;
  }

  explicit operator bool() const { return held_; }

  static bool is_wanted_by_this_thread() { return wanted_by_this_thread; }

  // Whichever thread held it does not exist in a forked child.
  static void reset_after_fork() { taken.store(false); }

 private:
  static constexpr int kSpins = 20'000;  // Long enough for the holder to wipe a chunk.
  static constexpr int kSleeps = 50'000;

  static constinit inline std::atomic<bool> taken{false};
  // Its holder may have jumped out of a signal handler, so only the first to find out waits long.
  static constinit inline std::atomic<bool> abandoned{false};
  static constinit inline thread_local bool wanted_by_this_thread = false;

  BusErrorsLetIn bus_errors_;
  bool wanted_ = false;
  bool held_ = false;
};

// Guards what threads share: the chunk store, the dictionary and the kept calls.
using TraceLock = TimedLock<struct SharedRecords>;

}  // namespace gputrace::record
