#pragma once

#include "model/hazards/memory_use.h"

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

// The bytes within which its conflicts lie.
AccessTable::Span span_of(const Access& access, const MemoryUse& memory);

}  // namespace gputrace::model
