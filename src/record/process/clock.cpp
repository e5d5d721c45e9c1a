#include "record/process/clock.h"

#include <algorithm>
#include <bit>

namespace gputrace::record {
namespace {

struct Reading {
  uint64_t ticks;
  uint64_t ns;
};

constinit Reading start{};

// The tightest of a few tries, in case the thread was interrupted between the two clocks.
Reading read_both_clocks() {
  Reading best{};
  uint64_t best_gap = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = read_ticks();
    const uint64_t ns = clock_ns(CLOCK_MONOTONIC);
    const uint64_t gap = read_ticks() - before;
    if (gap < best_gap) {
      best = {before + gap / 2, ns};
      best_gap = gap;
    }
  }
  return best;
}

// The kernel has already tested the counter, and offers it only if it passed.
bool kernel_trusts_counter() {
  std::array<char, 128> buffer{};
  std::string_view sources =
      read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", buffer);
  while (!sources.empty()) {
    if (take_until(sources, ' ') == "tsc") return true;
  }
  return false;
}

}  // namespace

void start_clock(format::FileHeader& header) {
  counter_is_steady = kernel_trusts_counter();
  start = read_both_clocks();
  header.start_ticks = start.ticks;
  header.start_unix_ns = clock_ns(CLOCK_REALTIME);
  header.ns_per_tick_q32 = uint64_t{1} << 32U;
}

void calibrate_clock(format::FileHeader& header) {
  const Reading now = read_both_clocks();
  if (!counter_is_steady || now.ticks <= start.ticks) return;
  // In integers: floating point would raise flags that the program can see, or has made fatal.
  const uint64_t ns = now.ns - start.ns;
  const auto excess_bits = static_cast<unsigned>(std::bit_width(ns >> 32U));
  const uint64_t ticks = std::max<uint64_t>((now.ticks - start.ticks) >> excess_bits, 1);
  __atomic_store_n(&header.ns_per_tick_q32, (ns << (32U - excess_bits)) / ticks, __ATOMIC_RELAXED);
}

}  // namespace gputrace::record
