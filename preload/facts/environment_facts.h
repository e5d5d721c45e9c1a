#pragma once

#include "preload/run_identity.h"
#include "record/function_table.h"

// What a helper would otherwise have to ask for. All of it comes from files; no driver is touched.
namespace gputrace::preload {

// `traced_parent` is the process that this one was forked from after it had used a GPU, or zero.
void record_process(const Run& run, uint64_t traced_parent);
void record_environment();
// Before each function's first call. A library reads its variables when it starts, and a program
// may have set them since the trace opened.
void record_changed_environment(const record::FunctionInfo& function);

}  // namespace gputrace::preload
