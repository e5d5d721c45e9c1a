#pragma once

#include "families/nccl/job.h"

// Plays the ranks' unfinished steps forward, to see which of them can never finish.
namespace gputrace::nccl {

// A collective, a transfer or the making of a communicator, at which some ranks wait for ever.
struct Meeting {
  struct Missing {
    Rank* rank = nullptr;
    const Step* step = nullptr;  // If it has issued its part, which is queued behind another.
  };

  const Communicator* communicator = nullptr;
  const Step* step = nullptr;      // That of the first rank to wait; or else,
  const Member* making = nullptr;  // what that rank is making.
  std::vector<Rank*> waiting;
  std::vector<Missing> missing;

  [[nodiscard]] const read::Call& call() const {
    return step != nullptr ? step->call : making->making.value();
  }
};

// Also marks the steps that are stuck.
std::vector<Meeting> find_meetings(Job& job);

// Each meeting waits for its rank, which waits at the next meeting, and the last at the first.
using Cycle = std::vector<std::pair<const Meeting*, Meeting::Missing>>;
// The shortest that ends at this rank; empty if there is none.
Cycle find_cycle(std::span<const Meeting> meetings, const Rank* through);

}  // namespace gputrace::nccl
