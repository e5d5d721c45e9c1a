#pragma once

#include "diagnose/diagnosis.h"

namespace gputrace::repro {

// What a reproducer sets out to show.
struct Aim {
  enum class Kind {
    kRefusal,      // The judged call returns the status that it did.
    kLateFailure,  // It is accepted, and its work then fails.
    kCrash,
    kHang,  // The judged call never returns, or never gets another answer.
    kRace,  // The first of two calls is held back, and the second runs all the same.
    kOverrun,
    kNan,
    kMistake,  // Nothing in the program can tell whether it did harm.
    kResults,  // All that is read back, up to a call.
  };

  Kind kind = Kind::kMistake;
  const diagnose::Finding* finding = nullptr;  // Null for results.
  std::vector<read::Call> calls;               // Oldest first; never empty.
  std::optional<read::Call> judged;

  [[nodiscard]] const read::Process& process() const { return *calls.back().process; }
  [[nodiscard]] bool names(const read::Call& call) const {
    return std::ranges::any_of(calls, [&](const read::Call& each) { return each.is(call); });
  }
  [[nodiscard]] bool judges(const read::Call& call) const { return judged && judged->is(call); }
  [[nodiscard]] bool has_rule(std::string_view rule) const {
    return finding != nullptr && finding->rule == rule;
  }
  // Whether it depends on what the buffers hold.
  [[nodiscard]] bool needs_contents() const;
  // Whether it depends on all else that the program held.
  [[nodiscard]] bool needs_holdings() const;
};

// These throw read::InputError if no program could show it.
Aim aim_at(const diagnose::Diagnosis& diagnosis);
Aim aim_until(const read::Call& last);

}  // namespace gputrace::repro
