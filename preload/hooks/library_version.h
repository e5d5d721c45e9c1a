#pragma once

#include "preload/loader/bindings.h"

namespace gputrace::preload {

// Asks a library for its full version, where asking is known to change nothing. Its file's name
// often gives only the major.
void record_library_version(const Binding& binding);
// The same for TensorRT, NCCL, cuFFT and NVRTC, which may be loaded and never seen to be called.
void record_untraced_versions();
// After a failure in cuDNN or cuBLAS, it matters which other copies are installed.
void record_libraries_at_failure(const Binding& binding);
// A runtime that is linked in shows its release only by the level that it asks the driver for.
void record_requested_level(const Binding& driver, int level);
void forget_library_versions();

}  // namespace gputrace::preload
