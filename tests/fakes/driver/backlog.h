// Work that the stand-in driver could not finish in its call: kernels that wait, and all that is
// behind them. A thread plays the device, so it goes on while the program is busy elsewhere.
// Everything here needs the driver's lock, and is about the current context.
#pragma once

#include "driver.h"

namespace fake_cuda {

// Does the action once the stream's earlier work is done and `has_ended`, if given, says yes.
void run_in_order(CUstream stream, const Action& action, const HasEnded& has_ended = {});

bool has_backlog(CUstream stream);

// Each gives up, with the context's error, if a kernel faults meanwhile.
CUresult wait_until(const HasEnded& has_ended);
CUresult wait_for_backlog(CUstream stream);
CUresult wait_for_whole_backlog();

}  // namespace fake_cuda
