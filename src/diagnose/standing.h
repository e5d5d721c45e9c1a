#pragma once

#include "diagnose/diagnosis.h"

// How much to make of a hazard, given how the process ended.
namespace gputrace::diagnose {

// `has_cause` says that the process has a finding already.
Standing standing_of(const Reason& reason, const Outcome& outcome, bool has_cause);
// For one that is no finding.
void mention(const Reason& reason, Standing standing, Diagnosis& diagnosis);

}  // namespace gputrace::diagnose
