#pragma once

#include <set>

#include "diagnose/job.h"
#include "diagnose/rule.h"

namespace gputrace::diagnose {

// Something that followed from a finding's cause.
struct Consequence {
  read::Call call;
  std::string link;
  uint64_t count = 1;
};

struct Finding {
  std::string rule;
  Reason reason;
  std::optional<model::CallInContext> culprit;
  std::optional<model::CallInContext> other;  // The call that it races with.
  read::Ending ending;                        // Of the process it happened in.
  uint64_t time_ns = 0;
  uint64_t count = 1;  // Of failures like the culprit.
  std::vector<read::Call> inner_failures;
  std::vector<Consequence> consequences;
  std::vector<model::CallInContext> suspects;
  bool led_to_ending = false;
  bool is_only_a_denial = false;  // Nothing else makes it a fault.
  // In a job: the ranks that it blames, the ranks that suffered, and a line or two about those.
  std::vector<uint64_t> ranks;
  std::vector<uint64_t> victims;
  std::vector<std::string> effects;
  bool tells_ending = false;  // Its reason already says how the process ended.

  // "FUNCTION returned STATUS (2)"; empty if it has neither a culprit nor one of its own.
  [[nodiscard]] std::string headline() const;
  // The headline, the reason and the repeats together.
  [[nodiscard]] std::string message() const;
};

// Failures that were not blamed, and why.
struct SetAside {
  model::CallInContext first;
  uint64_t count = 0;
  std::string why;
};

struct Diagnosis {
  enum class Verdict { kFault, kNoGpuFault, kNothingRecorded };

  Verdict verdict = Verdict::kNothingRecorded;
  std::vector<Finding> findings;  // The first explains the fault.
  std::vector<SetAside> harmless;
  uint64_t nested_failures = 0;       // Inside calls that succeeded.
  read::Ending ending;                // Of the process that matters most.
  std::vector<read::Ending> endings;  // Of every process, in the run's order.
  Job job;
  std::vector<std::string> leads;  // No fault, but worth telling unasked.
  // The first becomes a lead if no process did any GPU work.
  std::vector<std::string> why_unused;
  // For a device that was found and left idle: what to say if no process did any work, and if
  // some was done on the CPU.
  std::array<std::string, 2> why_idle;
  bool did_work = false;  // A kernel or a copy ran, on any device.
  std::set<std::string_view> hosts_with_gpu_work;
  std::vector<std::string> suspicions;                        // Too slight to tell unasked.
  std::vector<std::shared_ptr<const model::Hazard>> hazards;  // Behind anything that it says.
  std::vector<std::string> notes;                             // Worth knowing, though no fault.
  std::vector<std::string> not_seen;                          // What the trace cannot speak for.

  [[nodiscard]] const model::CallInContext* culprit() const {
    return findings.empty() || !findings.front().culprit ? nullptr : &*findings.front().culprit;
  }
};

enum class Races { kLookedFor, kLeftOut };

Diagnosis diagnose(const read::Run& run, symbols::Symbolizer& symbols,
                   Races races = Races::kLookedFor);

}  // namespace gputrace::diagnose
