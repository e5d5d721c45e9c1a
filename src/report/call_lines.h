#pragma once

#include <cstdio>

#include "model/model.h"
#include "read/run.h"
#include "report/argument_texts.h"
#include "report/stack_texts.h"
#include "report/terminal.h"
#include "symbols/symbolizer.h"
#include "text/text_buffer.h"

// One call a line, for `gputrace calls`.
namespace gputrace::report {

// It serves one format, whose texts it keeps.
struct CallListing {
  const read::Run& run;
  symbols::Symbolizer& symbols;
  uint64_t origin_ns = 0;
  bool shows_stacks = false;
  bool shows_ranks = std::ranges::any_of(
      run.processes, [](const read::Process* each) { return each->rank().has_value(); });

  ArgumentTexts arguments{};
  StackTexts stacks{};
  TextBuffer line{};
  std::pair<const read::Process*, uint64_t> last_pid{};

  uint64_t pid_of(const read::Call& call) {
    if (call.process != last_pid.first) last_pid = {call.process, call.process->pid()};
    return last_pid.second;
  }
};

void write_call_heading(const CallListing& listing, Terminal& out);
void write_call_text(CallListing& listing, const model::CallInContext& seen, bool is_marked,
                     Terminal& out);
void write_call_json(CallListing& listing, const model::CallInContext& seen, std::FILE* stream);

// "cudaMalloc(devPtr = NULL, size = 4096)"
std::string call_text(const model::CallInContext& seen);
// "cudaErrorMemoryAllocation (2)", "0x55d0c0de" or "never returned"
std::string outcome_text(const read::Call& call);

}  // namespace gputrace::report
