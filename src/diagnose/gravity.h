#pragma once

#include "diagnose/replay.h"
#include "diagnose/ties.h"

namespace gputrace::diagnose {

// How much each of a process's failures mattered, given what followed it and how the process ended.
class Gravity {
 public:
  struct Fatal {
    const Incident* incident = nullptr;
    bool is_sure = false;
    bool is_named = false;  // By the last words.
  };

  Gravity(const Replay& replay, const read::Ending& ending, const Ties& ties,
          symbols::Symbolizer& symbols)
      : replay_(replay), ending_(ending), ties_(ties), symbols_(symbols) {}

  // Whether it deserves a finding however the program ended.
  [[nodiscard]] bool is_fault(const Incident& incident) const;
  // Whether the program knew of the failure, and lived with it or wanted it.
  [[nodiscard]] bool was_handled(const Incident& incident) const;
  // The one that the program died of, if any.
  [[nodiscard]] std::optional<Fatal> fatal_failure() const;
  [[nodiscard]] std::string why_harmless(const Incident& incident) const;

 private:
  // Why a failure may be the one that the program died of, from the weakest reason up.
  enum class Weight {
    kNone,
    kDoubtfulRetry,  // It gave up before doing any work, so what looked like a retry may be none.
    kLastFailure,
    kSameFunction,
    kNamesSubject,
    kLostWork,
    kNamesCall,
    kRaisedThere,
  };

  [[nodiscard]] Weight weight_of(const Incident& incident) const;

  const Replay& replay_;
  const read::Ending& ending_;
  const Ties& ties_;
  symbols::Symbolizer& symbols_;
};

}  // namespace gputrace::diagnose
