#pragma once

#include "record/calls/call_chunks.h"
#include "record/function_table.h"
#include "record/process/signal_stack.h"
#include "record/store/stack_table.h"
#include "record/store/trace.h"

namespace gputrace::record {

// A call that this thread has entered and not yet left.
struct OpenCall {
  uintptr_t caller_pc;
  uintptr_t caller_sp;
  uint64_t number;
  const FunctionInfo* function;
  const Word* arguments;

  // CUPTI told of it from a callback, so no frame of ours waits for it to return.
  [[nodiscard]] bool is_from_cupti() const { return caller_sp == 0; }
};

// The call sites that have succeeded since the thread's latest failure. It spares most calls the
// lock: a call that this watch does not want, no earlier failure's wants either.
struct FailureWatch {
  uint64_t last_call = 0;
  size_t site_count = 0;
  std::array<uint64_t, format::kSitesKeptAfterFailure> site_hashes{};

  [[gnu::always_inline]] bool wants(uint64_t call_number, uint64_t site_hash) const {
    if (call_number > last_call) [[likely]]
      return false;
    for (size_t index = 0; index < site_count; ++index) {
      if (site_hashes[index] == site_hash) return false;
    }
    return true;
  }

  void add(uint64_t site_hash) {
    site_hashes[site_count++] = site_hash;
    if (site_count == site_hashes.size()) last_call = 0;
  }
};

// One thread's recording state. A few outlive their threads, so that short threads share a chunk.
struct ThreadLog {
  static constexpr size_t kDeepestNesting = 16;

  uint32_t epoch = 0;
  uint32_t depth = 0;
  uint64_t last_ticks = 0;
  uint64_t next_call = 0;
  CallChunks chunks;
  uint32_t number = 0;
  uint64_t system_id = 0;

  ThreadLog* next_idle = nullptr;
  AddressRange own_stack;
  SignalStack signal_stack;
  KnownPages known_pages;
  std::array<OpenCall, kDeepestNesting> open{};
  FailureWatch watch;
  StackRecorder stacks;
  std::array<uint8_t, size_t{16} * 1024> notes;
  // For the hooks. Thread-local variables this large would come out of every thread's stack.
  alignas(8) std::array<std::byte, size_t{21} * 1024> hook_room;

  // Returns the values written, or a null span if there was no room anywhere.
  template <class Fill>
  [[gnu::always_inline]] std::span<const uint8_t> append(format::Tag tag, Fill&& fill) {
    for (int attempt = 0;; ++attempt) {
      const Bytes values = chunks.space.append(tag, fill);
      if (!values.empty() || !make_room(tag, attempt)) return values;
    }
  }

  // Counters of different cores may differ by a little, and time in a trace never runs back.
  [[nodiscard]] uint64_t ticks_since_last(uint64_t now) const {
    return now > last_ticks ? now - last_ticks : 0;
  }

  bool make_room(format::Tag tag, int attempt);
  // After a record, or a stack, was left half made.
  void start_afresh();
  void write_thread_record();
};

// A thread may cost 128 KiB, and the rest is for its signal stack and its chunks.
static_assert(sizeof(ThreadLog) <= size_t{64} * 1024);

// The part of this thread's stack that is in use; empty on any other stack.
inline AddressRange live_stack(const ThreadLog& log) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  return log.own_stack.contains(here) ? AddressRange{here, log.own_stack.end} : AddressRange{};
}

// live_stack(log).contains(address, 8), in a third of the instructions.
inline bool is_on_live_stack(const ThreadLog& log, uintptr_t address) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  return log.own_stack.begin <= here && here <= address && address < log.own_stack.end &&
         log.own_stack.end - address >= sizeof(uint64_t);
}

constinit inline thread_local ThreadLog* own_log = nullptr;

// Null if there is no memory for one.
ThreadLog* start_thread_log();

inline ThreadLog* thread_log(uint32_t epoch) {
  return own_log != nullptr && own_log->epoch == epoch ? own_log : start_thread_log();
}

void forget_thread_logs();

}  // namespace gputrace::record
