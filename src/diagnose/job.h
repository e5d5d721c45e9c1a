#pragma once

#include "read/call.h"
#include "read/ending.h"

namespace gputrace::diagnose {

// The processes of a run that work together, and where each of them had got to.
struct Job {
  enum class Part { kCause, kVictim, kOther };

  // A collective, a send or a receive.
  struct Step {
    std::string text;
    bool is_stuck = false;
  };

  struct Rank {
    uint64_t number = 0;
    const read::Process* process = nullptr;
    Part part = Part::kOther;
    std::string state;  // "was in host code at data.py:40 in load"
    std::vector<Step> latest;
  };

  std::vector<Rank> ranks;  // In order. Empty if the run is no job.
  std::vector<uint64_t> unseen_ranks;
  // For a job that a rank brought down with no GPU call involved: its ending, and what followed.
  std::optional<read::Ending> first_ending;
  std::string summary;
  std::vector<read::Call> evidence;  // What a trimmed copy needs to come to the same verdict.
};

}  // namespace gputrace::diagnose
