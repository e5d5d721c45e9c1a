// Without machine.h, which on 32-bit ARM reserves the frame pointer that a jump needs.
#include "preload/deep/host_range.h"

#include <algorithm>
#include <bit>
#include <ctime>

#include "record/process/guarded_read.h"
#include "record/process/system.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;
using Lanes = std::array<uint64_t, 4>;

constexpr size_t kPieceBytes = size_t{64} * 1024;

struct Reader {
  std::array<void*, 5> jump;
  AddressRange piece;
};

constinit thread_local Reader* own_reader = nullptr;

// Each step can be undone, so a change to one word always shows.
[[gnu::always_inline]] inline void stir(uint64_t& lane, uint64_t word) {
  lane = std::rotl((lane ^ word) * 0x9e37'79b9'7f4a'7c15U, 29);
}

[[gnu::noinline]] void add(Lanes& all, AddressRange piece) {
  Lanes lanes = all;
  uintptr_t next = piece.begin;
  for (; piece.end - next >= sizeof lanes; next += sizeof lanes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      stir(lanes[lane], load<uint64_t>(next + lane * sizeof(uint64_t)));
  }
  for (; next != piece.end; ++next) stir(lanes[0], load<uint8_t>(next));
  all = lanes;
}

[[gnu::noinline]] void give_up() { __builtin_longjmp(own_reader->jump.data(), 1); }

// Another thread may unmap a page just after the kernel has vouched for it.
[[gnu::noinline]] bool try_to_add(Lanes& lanes, AddressRange piece) {
  Reader reader{{}, piece};
  if (__builtin_setjmp(reader.jump.data()) != 0) return own_reader = nullptr, false;
  own_reader = &reader;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  add(lanes, piece);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  own_reader = nullptr;
  return true;
}

}  // namespace

Reading read_digest(const HostRange& range, uint64_t deadline_ns) {
  KnownPages pages;
  MemoryGuard guard({}, pages);
  Lanes lanes = {1, 2, 3, 4};
  for (size_t slice = 0; slice < range.slices; ++slice) {
    for (size_t row = 0; row < range.rows; ++row) {
      const uintptr_t start =
          range.start + slice * range.slice_pitch_bytes + row * range.pitch_bytes;
      for (size_t done = 0; done < range.width_bytes; done += kPieceBytes) {
        const size_t size_bytes = std::min(kPieceBytes, range.width_bytes - done);
        if (clock_ns(CLOCK_MONOTONIC) > deadline_ns) return {Reading::Outcome::kOutOfTime};
        if (!guard.readable(start + done, size_bytes) ||
            !try_to_add(lanes, {start + done, start + done + size_bytes}))
          return {Reading::Outcome::kUnreadable};
      }
    }
  }
  Reading reading;
  for (const uint64_t lane : lanes) stir(reading.digest, lane);
  return reading;
}

bool ends_are_readable(const HostRange& range) {
  KnownPages pages;
  MemoryGuard guard({}, pages);
  return guard.readable(range.start, 1) && guard.readable(range.last(), 1);
}

uintptr_t way_out_of_digest(uintptr_t faulting_address) {
  return own_reader != nullptr && own_reader->piece.contains(faulting_address)
             ? reinterpret_cast<uintptr_t>(&give_up)
             : 0;
}

}  // namespace gputrace::preload::deep
