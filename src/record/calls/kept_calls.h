#pragma once

#include "record/calls/thread_log.h"

// Copies of the calls that a diagnosis needs, in cells that outlive the reuse of chunks: the
// creation and latest description of each live object, and for each call site that fails, its first
// failure, its latest, and the successes that followed the latest.
namespace gputrace::record {

struct FinishedCall {
  const FunctionInfo& function;
  ThreadLog& log;
  uint64_t number;
  uint64_t site_hash;
  uint64_t start_ticks;
  uint64_t end_ticks;
  std::span<const uint8_t> entry;
  std::span<const uint8_t> returned;
  const format::ChunkHeader& entry_chunk;
  uint64_t entry_chunk_sequence;  // If that has changed, the entry is gone.
};

void keep_creation(const FinishedCall& call, Word object);
void keep_description(const FinishedCall& call, Word object);
void count_reference(const FunctionInfo& function, Word object, int change);

void keep_failure(const FinishedCall& call, int32_t status);
// For a call that the thread's FailureWatch wants.
void keep_success(const FinishedCall& call);

void forget_kept_calls();

}  // namespace gputrace::record
