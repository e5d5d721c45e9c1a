#pragma once

#include "report/diff/sequences.h"

namespace gputrace::report::diff {

// Where two runs first differ in a way that matters.
struct FirstDifference {
  enum class Kind {
    kOutcome,    // The same request ended differently.
    kArguments,  // The same function got other arguments.
    kFunction,   // They call different functions.
    kMissing,    // The bad run lacks the good one's call.
    kExtra,      // The good run lacks the bad one's call.
  };

  Kind kind = Kind::kOutcome;
  // For a missing or extra call, the other is what that run did instead, if anything.
  std::optional<Token> good;
  std::optional<Token> bad;
};

std::optional<FirstDifference> find_first_difference(const Sequences& good, const Sequences& bad,
                                                     bool endings_differ);

}  // namespace gputrace::report::diff
