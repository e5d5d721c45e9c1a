#pragma once

#include "model/operation.h"

namespace gputrace::model {

// When a program last passed each call site that allocates, frees, works or waits. A site that
// comes round again marks the steps of a loop.
class Recurrence {
 public:
  struct Site {
    read::Call first;
    bool waits = false;                     // The host went on only once the work was done.
    std::array<uint64_t, 5> times_ns = {};  // Oldest first, and zero until there are enough.
  };

  void apply(const Operation& operation) {
    const Effect effect = operation.effect();
    const bool waits = operation.completes != Operation::Completes::kNothing &&
                       operation.role() != Role::kLaunches;
    if (operation.depth != 0 || operation.stack_id == 0 || operation.stack_id >= kMostSites ||
        !operation.succeeded() ||
        !(waits || operation.signature->is_work() || effect == Effect::kCreates ||
          effect == Effect::kReleases))
      return;
    if (operation.stack_id >= indices_.size()) indices_.resize(operation.stack_id + 1);
    // Through ctypes, one stack serves every function.
    uint32_t* link = &indices_[operation.stack_id];
    while (*link != 0 && sites_[*link - 1].first.signature != operation.signature)
      link = &others_[*link - 1];
    const uint32_t index = *link != 0 ? *link - 1 : static_cast<uint32_t>(sites_.size());
    if (index == sites_.size()) {
      *link = index + 1;
      sites_.push_back({operation, waits});
      others_.push_back(0);
    }
    std::array<uint64_t, 5>& times = sites_[index].times_ns;
    times = {times[1], times[2], times[3], times[4], operation.start_ns};
  }

  [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }

 private:
  static constexpr uint32_t kMostSites = 1U << 18U;  // More stacks than the recorder numbers.

  // One more than an index: by stack, of its first site; and by site, of the next with that stack.
  std::vector<uint32_t> indices_;
  std::vector<uint32_t> others_;
  std::vector<Site> sites_;
};

}  // namespace gputrace::model
