#pragma once

#include "preload/forward.h"

// GPUTRACE_KEEP_DATA: a copy of what the program uploads, for `gputrace repro`.
namespace gputrace::preload::uploads {

constinit inline std::atomic<bool> is_on{false};

// Mapped memory has to be read before the call that takes it away.
void before_call(const record::Call& call);
void note(const Invocation& invocation, bool succeeded, format::Encoder& notes);
// In a forked child, whose other threads are gone.
void forget_other_threads();

}  // namespace gputrace::preload::uploads
