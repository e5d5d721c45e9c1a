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

  void apply(const Operation& operation);

  [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }

 private:
  // One more than an index: by stack, of its first site; and by site, of the next with that stack.
  std::vector<uint32_t> indices_;
  std::vector<uint32_t> others_;
  std::vector<Site> sites_;
};

}  // namespace gputrace::model
