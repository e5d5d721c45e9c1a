#pragma once

#include "read/run.h"
#include "symbols/symbolizer.h"

namespace gputrace::viewer {

// A call as a user names it: NUMBER, THREAD:NUMBER or culprit.
struct CallName {
  const read::Process* process = nullptr;  // Null for the first that has such a call.
  uint64_t thread = 1;
  uint64_t number = 0;

  // `option` is the one that was given `text`. Throws read::InputError.
  static CallName parse(std::string_view option, const std::string& text, uint64_t usual_thread,
                        const read::Run& run, symbols::Symbolizer& symbols);

  [[nodiscard]] bool is(const read::Call& call) const {
    return call.number == number && call.thread == thread &&
           (process == nullptr || call.process == process);
  }
};

}  // namespace gputrace::viewer
