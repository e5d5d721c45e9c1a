#pragma once

#include "families/nccl/job.h"

// A job repeats itself, from step to step and from rank to rank. Where two sides disagree and
// neither is outnumbered, the one that broke the habit is the likelier to be wrong.
namespace gputrace::nccl {

struct Surprise {
  Rank* rank = nullptr;
  const Step* step = nullptr;   // What it did,
  const Step* usual = nullptr;  // where this had followed the same steps
  uint64_t count = 0;           // so many times.
};

// A rank, and the step of another's that it failed to match. With none, any step counts.
using Suspect = std::pair<Rank*, const Step*>;

class Habits {
 public:
  explicit Habits(const Job& job);

  // Of the suspect that did something else where its part was due. Absent unless one stands out.
  [[nodiscard]] std::optional<Surprise> oddest(std::span<const Suspect> suspects) const;

 private:
  struct Tally {
    uint64_t count = 0;
    const Step* example = nullptr;
  };

  [[nodiscard]] Surprise greatest(Rank& rank, std::span<const Step* const> unmatched) const;

  // By the hash of a few steps in a row, then by the step that came next.
  std::unordered_map<uint64_t, std::map<uint64_t, Tally>> sequels_;
};

}  // namespace gputrace::nccl
