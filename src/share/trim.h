#pragma once

#include <map>
#include <set>

#include "diagnose/diagnosis.h"
#include "model/activity.h"

namespace gputrace::share {

struct ThreadSelection {
  // Runs of call numbers: one past the last, by the first. The calls inside one go with it.
  std::map<uint64_t, uint64_t> runs;
  uint64_t latest_from = UINT64_MAX;  // From this number on, all are kept.

  void keep(uint64_t number);
  [[nodiscard]] bool keeps(uint64_t number) const { return keeps_any(number, number + 1); }
  [[nodiscard]] bool keeps_any(uint64_t first, uint64_t end) const;
};

// How much a copy keeps that the diagnosis does not need.
struct Amount {
  uint64_t calls = 0;
  size_t processes = SIZE_MAX;

  [[nodiscard]] bool covers(const read::Run& run) const {
    return run.call_count() <= calls && run.processes.size() <= processes;
  }
};

// The calls of a run that a trimmed copy keeps.
struct Selection {
  std::set<const read::Process*> left_out;
  std::map<std::pair<const read::Process*, uint32_t>, ThreadSelection> threads;
  uint64_t latest_from_ns = UINT64_MAX;  // From then on, nothing is left out.

  [[nodiscard]] const ThreadSelection& of(const read::Process& process, uint32_t thread) const;
  // What the GPU did goes with the call that started it.
  [[nodiscard]] bool keeps(const read::Process& process, const model::Activity& activity) const {
    return activity.start_ns >= latest_from_ns ||
           of(process, activity.thread).keeps(activity.outermost_call);
  }
};

// How much is kept for the diagnosis's sake, besides the latest calls.
enum class Care {
  kLeast,     // The evidence; of each failure, the first few and the last.
  kUsual,     // Also every repeat of a failure that a finding counts.
  kGreatest,  // Also every failure, and the whole life of every object that is not an event.
};

// Keeps what the diagnosis rests on, a few calls from every call site, and about `amount` more:
// some of the first, and mostly the latest. An object's creation and release are kept or left out
// together.
Selection select_calls(const read::Run& run, const diagnose::Diagnosis& diagnosis, Amount amount,
                       Care care);

}  // namespace gputrace::share
