#pragma once

#include <array>
#include <atomic>

#include "record/store/activity.h"

namespace gputrace::cupti {

// The calls behind the most recent of CUPTI's correlation ids. Activity arrives late and on another
// thread; what arrives too late is recorded with no call.
class Correlations {
 public:
  void remember(uint32_t id, const record::Origin& origin) {
    Slot& slot = slots_[id % slots_.size()];
    slot.id = 0;
    slot.thread = origin.thread;
    slot.call = origin.call;
    slot.outermost_call = origin.outermost_call;
    slot.id = id;
  }

  [[nodiscard]] record::Origin find(uint32_t id) const {
    const Slot& slot = slots_[id % slots_.size()];
    if (id == 0 || slot.id != id) return {};
    const record::Origin origin{slot.thread, slot.call, slot.outermost_call};
    return slot.id == id ? origin : record::Origin();
  }

 private:
  struct Slot {
    std::atomic<uint32_t> id{0};
    std::atomic<uint32_t> thread{0};
    std::atomic<uint64_t> call{0};
    std::atomic<uint64_t> outermost_call{0};
  };

  std::array<Slot, size_t{64} * 1024> slots_{};
};

constinit inline Correlations correlations;
// A launch came with no correlation id.
constinit inline std::atomic<bool> ids_are_missing{false};

}  // namespace gputrace::cupti
