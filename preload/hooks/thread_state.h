#pragma once

#include "preload/forward.h"

namespace gputrace::preload {

inline constexpr size_t kMostCuptiArguments = 24;

// What the hooks remember about one thread, between calls or across one.
struct ThreadState {
  uint64_t owner;  // A ThreadLog passes from thread to thread.

  bool wait_timed_out;

  // The open call that CUPTI reported, if there is one.
  const Binding* cupti_binding;
  Invocation cupti_call;
  std::array<record::Word, kMostCuptiArguments + 1> cupti_arguments;

  // Notes from inside a call, for that call to keep if it fails.
  uint64_t inner_notes_for;
  size_t inner_notes_bytes;
  std::array<uint8_t, 4096> inner_notes;

  // Reading it from cuDNN erased it there, and the program may still ask.
  std::array<char, size_t{16} * 1024> cudnn_error;
};

inline ThreadState& thread_state(record::ThreadLog& log) {
  static_assert(sizeof(ThreadState) <= sizeof log.hook_room);
  auto& state = *reinterpret_cast<ThreadState*>(log.hook_room.data());
  if (state.owner != log.system_id) {
    state.owner = log.system_id;

    state.wait_timed_out = false;
    state.cupti_binding = nullptr;
    state.inner_notes_for = 0;
    state.cudnn_error[0] = '\0';
  }
  return state;
}

}  // namespace gputrace::preload
