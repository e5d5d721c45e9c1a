#pragma once

#include "record/fixed_text.h"

namespace gputrace::preload {

// An exception of C++ or of Python, in words.
struct Thrown {
  record::FixedText<512> type;  // C++'s is mangled.
  record::FixedText<2048> text;
  record::FixedText<512> cause;  // The one that was being handled when this one was raised.

  void clear() {
    type.clear();
    text.clear();
    cause.clear();
  }
};

}  // namespace gputrace::preload
