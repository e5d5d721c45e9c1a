#pragma once

#include "families/nccl/habits.h"
#include "families/nccl/meetings.h"
#include "symbols/symbolizer.h"

// How a report speaks of ranks and of what they do together.
namespace gputrace::nccl {

std::vector<uint64_t> numbers_of(std::span<Rank* const> ranks);
// "ranks 0 and 2 to 511"
std::string name_of(std::span<Rank* const> ranks);
// A process that drives several GPUs has several ranks, which only their communicator numbers.
uint64_t number_of(const Member& member);

// "ncclAllReduce of 1,024 ncclFloat32 by ncclSum"
std::string describe_operation(const Step& step);
// The same, with its call site.
std::string describe_step(const Step& step, symbols::Symbolizer& symbols);
// "communicator 2 of ranks 0 to 3": the second that the first of them made.
std::string describe_communicator(const Communicator& communicator);
// "collective 12 in communicator 2 of ranks 0 to 3"
std::string describe_position(const Step& step);
// "ranks 0 and 1 reached", the step and its position.
std::string describe_meeting(const Meeting& meeting, symbols::Symbolizer& symbols);
// What follows the rank's name: "was in host code at data.py:40 in load".
std::string describe_state(const Rank& rank, symbols::Symbolizer& symbols);
std::string describe_surprise(const Surprise& surprise, symbols::Symbolizer& symbols);

}  // namespace gputrace::nccl
