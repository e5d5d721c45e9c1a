#pragma once

#include "families/cuda/ledger.h"

namespace gputrace::cuda {

// "the memory from ... grew from step to step", if such places hold enough to matter; otherwise
// empty. Memory that piles up within one step, or while a model loads, is no leak.
std::string describe_growth(const Case& c, const Ledger& ledger);

}  // namespace gputrace::cuda
