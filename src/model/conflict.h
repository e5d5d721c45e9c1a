#pragma once

#include "model/access.h"

// How sure it is that two accesses touch the same bytes, and that one of them writes.
namespace gputrace::model {

enum class Conflict : uint8_t {
  kNone,
  kPossible,       // They were given the same memory, and no more is known.
  kLikelyIfWhole,  // It is only possible, if the program turns out to use that memory in parts.
  kLikely,
  kCertain,
};

Conflict conflict_between(const Access& one, const Access& other, const MemoryUse& memory);

// Whether anything that conflicts with `earlier` does so as surely with `later`.
inline bool stands_for(const Access& later, const Access& earlier) {
  if (later.use < earlier.use && later.use != Access::Use::kWrites) return false;
  if (later.is_certain) return later.box.covers(earlier.box);
  return !earlier.is_certain && later.box.start == earlier.box.start &&
         later.box.end == earlier.box.end &&
         later.doer().kernel.data() == earlier.doer().kernel.data();
}

}  // namespace gputrace::model
