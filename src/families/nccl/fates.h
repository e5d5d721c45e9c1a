#pragma once

#include "families/nccl/job.h"
#include "symbols/symbolizer.h"

// Whether a rank's ending was its own, or followed from another's. Clocks cannot tell: hosts
// disagree, and a kill leaves no time.
namespace gputrace::nccl {

enum class Fate {
  kDied,     // Of something of its own.
  kKilled,   // With no chance to say why.
  kLeft,     // With status 0.
  kGaveUp,   // On the others: at a timeout, or when one of them went away.
  kStopped,  // By its launcher or its user.
  kRunning,
};

Fate fate_of(const Rank& rank, symbols::Symbolizer& symbols);

// Where it was at its ending, or is now. Empty if that is not known.
symbols::Frames last_frames(const Rank& rank, symbols::Symbolizer& symbols);
// In a collective that is not traced, such as Gloo's or MPI's.
bool waits_on_host(const Rank& rank, symbols::Symbolizer& symbols);
bool has_timed_out(const Rank& rank);

}  // namespace gputrace::nccl
