#pragma once

#include "record/fixed_text.h"

namespace gputrace::preload {

// An exception of C++ or of Python, in words.
struct Thrown {
  static constexpr size_t kTextBytes = 2048;

  record::FixedText<512> type;  // C++'s is mangled.
  record::FixedText<kTextBytes> text;
  record::FixedText<512> cause;  // The one that was being handled when this one was raised.

  void clear() {
    type.clear();
    text.clear();
    cause.clear();
  }
};

}  // namespace gputrace::preload
