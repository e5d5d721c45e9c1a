#pragma once

#include <span>

#include "record/calls/thread_log.h"

// Copies of the calls that a diagnosis needs, which outlast the calls themselves.
namespace gputrace::record {

struct FinishedCall {
  const FunctionInfo& function;
  ThreadLog& log;
  uint64_t number;
  uint64_t site_hash;
  uint64_t start_ticks;
  uint64_t end_ticks;
  Bytes entry;
  Bytes returned;

  // Empty if the entry was too long to be kept.
  [[nodiscard]] Bytes copy(const TraceLock& lock, bool is_sample = false) const {
    if (entry.empty()) return {};
    return make_record(lock, format::Tag::kKept, [&](format::Encoder& values) {
      for (const uint64_t field :
           {uint64_t{log.number}, log.system_id, number, start_ticks, end_ticks})
        values.number(field);
      values.bytes(entry.data(), entry.size());
      values.bytes(returned.data(), returned.size());
      if (is_sample) values.number(1);
    });
  }
};

// For each live object, its creation and its latest description.
void keep_creation(const FinishedCall& call, Word object);
void keep_description(const FinishedCall& call, Word object);
// Returns whether the call ends an object whose creation is on the shelf, and so must be kept too.
bool count_reference(const FunctionInfo& function, Word object, int change, bool is_outermost);
void keep_release(const FinishedCall& call);
void forget_kept_objects();

// For each call site that fails: its first failure, its latest, and the successes after the latest.
void keep_failure(const FinishedCall& call, int32_t status);
// For a call that the thread's FailureWatch wants.
void keep_success(const FinishedCall& call);
void forget_kept_failures();

// For each call site and kernel, its first launch during a capture.
void keep_captured_launch(const FinishedCall& call, Word kernel);
void forget_kept_captures();

// A channel is a row of operations that another rank must repeat in the same order. Returns the
// open call's number in it, from 1; zero if there is no room for another channel.
uint64_t number_in_channel(uint64_t channel_hash);
// After a call that took such a number: the latest few hundred are kept, and each channel's last.
void keep_collective(const FinishedCall& call);
void forget_kept_collectives();
// Set by number_in_channel, until that call has ended.
constinit inline thread_local uint32_t open_channel = 0;

}  // namespace gputrace::record
