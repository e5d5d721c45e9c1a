#pragma once

#include "families/nccl/job.h"

// A job repeats itself, from step to step and from rank to rank. Where two sides disagree and
// neither is outnumbered, the one that broke the habit is the likelier to be wrong.
namespace gputrace::nccl {

struct Surprise {
  const Step* step = nullptr;   // What a rank did,
  const Step* usual = nullptr;  // where this had followed the same steps
  uint64_t count = 0;           // so many times.
};

class Habits {
 public:
  explicit Habits(const Job& job);

  // Its count is zero if the rank did nothing unusual.
  [[nodiscard]] Surprise of(const Rank& rank) const;
  // Null unless one of them stands out.
  [[nodiscard]] Rank* oddest(std::span<Rank* const> ranks) const;

 private:
  struct Tally {
    uint64_t count = 0;
    const Step* example = nullptr;
  };

  // By the hash of a few steps in a row, then by the step that came next.
  std::unordered_map<uint64_t, std::map<uint64_t, Tally>> sequels_;
};

}  // namespace gputrace::nccl
