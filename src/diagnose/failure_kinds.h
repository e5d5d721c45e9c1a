#pragma once

#include "model/model.h"

// Failures that healthy programs have. None of this looks at how the program ended.
namespace gputrace::diagnose {

// Why the failure is no error at all, such as a poll's "not yet"; empty if it is one.
std::string_view routine_reason(const read::Call& failure);

bool reads_last_error(const read::Call& call);

// The driver lacked resources, which no argument is to blame for and no program expects.
bool ran_out(const read::Call& failure);

// A question or a trial whose refusal a program may well expect.
bool is_probe(const read::Call& failure);

// If it is never redone, something that the program wanted did not happen on the device.
bool loses_work(const read::Call& failure);

// A hint or a luxury, such as pinned memory, that a program can do without and show no sign of it.
bool is_dispensable(const read::Call& failure);

// More than a question, a wait or a clean-up, all of which follow a fatal failure too.
bool is_progress(const read::Signature& signature);

}  // namespace gputrace::diagnose
