#pragma once

#include <optional>

#include "preload/deep/host_watch.h"
#include "preload/deep/parameters.h"

// The host's end of a copy that succeeded. Absent if it has none, or the call is done with it.
namespace gputrace::preload::deep {

std::optional<HostCopy> opencl_host_end(const Invocation& invocation, const Parameters& parameters,
                                        bool is_source);
std::optional<HostCopy> cuda_host_end(const record::Call& call, const Parameters& parameters);
// Either end of a CUDA copy, wherever it lies.
HostRange cuda_range(const record::Call& call, const Parameters& parameters, bool is_source);

// CUDA stages a copy of any memory that is not pinned. Returns whether the call pins or unpins.
bool follow_pinning(const record::Call& call);
void forget_pinned_holder();

}  // namespace gputrace::preload::deep
