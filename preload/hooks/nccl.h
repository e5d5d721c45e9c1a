#pragma once

#include "preload/forward.h"

// What lets the viewer match one rank's calls with another's: which communicator a handle is, and
// each operation's number in it.
namespace gputrace::preload::nccl {

inline bool is_nccl(const record::FunctionInfo& function) { return library_of(function) == "nccl"; }
// A communicator that does not block answers ncclInProgress for success.
inline bool was_accepted(int32_t status) { return status == 0 || status == 7; }

// Before the call, since the making of a communicator may never return.
void prepare_call(const Invocation& invocation);
void note_outcome(const Invocation& invocation, int32_t status, format::Encoder& notes);
void forget_communicators();

}  // namespace gputrace::preload::nccl
