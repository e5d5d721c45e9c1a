#pragma once

#include "model/hazards/memory_use.h"

namespace gputrace::model {

// A pool's blocks, by address. One that is freed keeps its accesses, since the pool does not wait
// for them, and the next tensor in its place takes them over.
class TensorBlocks {
 public:
  using Blocks = std::map<uint64_t, std::shared_ptr<MemoryUse>>;

  void allocate(const Operation& operation, const Order& order);
  void release(const Operation& operation);
  // That memory is no longer the pool's.
  void forget(const Box& box);

  // The block, live or freed, that an address lies in; or null.
  [[nodiscard]] const std::shared_ptr<MemoryUse>* at(uint64_t address) const;

  [[nodiscard]] const Blocks& all() const { return blocks_; }

 private:
  Blocks::iterator first_near(const Box& box);

  Blocks blocks_;
};

}  // namespace gputrace::model
