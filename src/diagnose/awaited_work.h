#pragma once

#include "diagnose/rule.h"

namespace gputrace::diagnose {

// For a wait that never ended: adds what it waits for, from event to queue to work, and what to do
// about that. False if that is not known.
bool add_awaited_work(const Case& wait, Reason& reason);

}  // namespace gputrace::diagnose
