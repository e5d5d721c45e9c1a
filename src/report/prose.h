#pragma once

#include "report/report.h"

// The sentences that every format for people shares.
namespace gputrace::report {

// "the program aborted: assertion `0' failed at src/utils.c:325"
std::string describe_ending(const Report& report, const read::Ending& ending);
// "process 412 (rank 2 on node7)"
std::string describe_process(const read::Process& process);
// "src/gemm.c:88 in run_gemm, call 1,204 on thread 1"
std::string locate_call(const Report& report, const read::Call& call);

// What followed a finding's cause, in order, down to the ending.
std::vector<std::string> consequences(const Report& report, const diagnose::Finding& finding);
// The opening sentence of a report without findings.
std::string all_clear(const Report& report);
// Damage to the trace, and binaries that have changed. Complete only once stacks have been
// resolved.
std::vector<std::string> warnings(const Report& report);

// These count what a shared copy lacks, too.
uint64_t recorded_calls(const read::Process& process);
size_t trimmed_processes(const read::Run& run);

// Up to main, or the start of the thread, and with Python and its packages folded.
symbols::Frames abridged(const read::Process& process, symbols::Frames frames,
                         bool has_crashed = false);
// The position of the user's own frame; zero if there is none.
size_t own_position(const symbols::Frames& frames);
// For a person to read, where the whole name would be cut before its telling part.
model::CallInContext with_short_kernel_name(model::CallInContext seen);
std::string_view working_folder(const read::Process& process);

}  // namespace gputrace::report
