#pragma once

#include "share/privacy.h"
#include "share/trim.h"

namespace gputrace::share {

// A run as others may see it, in memory. Its files are traces like any other, but they hold only
// what `privacy` lets through and the calls in `selection` (all, if that is null), and they carry
// their own symbols.
read::Run rewrite(const report::Report& original, Privacy& privacy, const Selection* selection);

}  // namespace gputrace::share
