#pragma once

#include <set>

#include "report/report.h"

namespace gputrace::report::html {

constexpr size_t kMostFindings = 20;

using CallId = std::tuple<const read::Process*, uint32_t, uint64_t>;  // With its thread and number.

inline CallId id_of(const read::Call& call) { return {call.process, call.thread, call.number}; }

// Chooses the calls that a page of limited size holds: those around each finding, the first
// failures, the start of the run, and with what is left its end.
class Selection {
 public:
  explicit Selection(const Report& report);

  // `position` counts the run's calls from zero, in the order of their entry.
  [[nodiscard]] bool keeps(uint64_t position, uint64_t most_calls) const;
  [[nodiscard]] uint64_t call_count() const { return call_count_; }

 private:
  std::set<uint64_t> essential_;
  uint64_t call_count_ = 0;
};

}  // namespace gputrace::report::html
