#pragma once

#include <optional>
#include <unordered_map>

#include "read/run.h"
#include "report/diff/normalize.h"

namespace gputrace::report::diff {

// A call, reduced to a few words so that millions fit in memory.
struct Token {
  uint64_t request = 0;   // A hash of its function and normalized arguments.
  uint64_t position = 0;  // Among all of its run's calls, as call_at counts them.
  uint32_t function = 0;
  int32_t status = 0;
  read::Call::State state = read::Call::State::kReturned;
  Category category = Category::kWork;
  bool ran_out_of_memory = false;

  // Equal for two calls that do not differ.
  [[nodiscard]] uint64_t key() const {
    return request + 0x9e3779b97f4a7c15U * (static_cast<uint32_t>(status) * uint64_t{4} +
                                            static_cast<uint64_t>(state));
  }
};

struct Sequence {
  std::vector<Token> tokens;
  bool is_truncated = false;  // The thread went on, but the trace lacks what came next.
};

// The calls of a run that are worth comparing.
struct Sequences {
  Sequences(const read::Run& run, const Comparable& comparable);

  std::vector<Sequence> threads;  // Of all its processes.
  bool is_complete = true;
  uint64_t programs_from_binaries = 0;
  // The first of each kind: failed probes, and failures after a gap.
  std::vector<Token> unaligned_failures;
  std::unordered_map<uint64_t, Token> first_by_request;   // Of probes.
  std::unordered_map<uint64_t, uint64_t> failure_counts;  // By failure_kind.
};

inline uint64_t failure_kind(const Token& token) {
  return uint64_t{token.function} << 32U | static_cast<uint32_t>(token.status);
}

struct FoundCall {
  model::CallInContext seen;
  std::vector<Argument> arguments;
};

FoundCall call_at(const read::Run& run, uint64_t position, const Comparable& comparable);

}  // namespace gputrace::report::diff
