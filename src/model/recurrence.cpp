#include "model/recurrence.h"

namespace gputrace::model {
namespace {

constexpr uint32_t kMostStacks = 1U << 18U;  // More than the recorder numbers.

}  // namespace

void Recurrence::apply(const Operation& operation) {
  const bool waits =
      operation.completes != Operation::Completes::kNothing && operation.role() != Role::kLaunches;
  const bool matters = waits || operation.signature->is_work() ||
                       operation.effect() == Effect::kCreates ||
                       operation.effect() == Effect::kReleases;
  if (!matters || operation.depth != 0 || !operation.succeeded() || operation.stack_id == 0 ||
      operation.stack_id >= kMostStacks)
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

}  // namespace gputrace::model
