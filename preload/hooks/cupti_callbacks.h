#pragma once

// CUPTI's callback for each CUDA call. It ties activity to calls, and is all that can be seen of a
// runtime that is linked into the program.
namespace gputrace::preload {

// Only once the program has initialised CUDA. Later calls do nothing.
void start_cupti();

}  // namespace gputrace::preload
