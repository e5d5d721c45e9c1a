#pragma once

#include "families/cuda/setup.h"
#include "installation/wheels.h"

// Which other build a program's user can get.
namespace gputrace::cuda {

// The wheel that made the call, or that raised the exception at the end.
std::optional<model::Wheel> wheel_of(const Case& c);
std::optional<model::Wheel> wheel_of(const Outcome& outcome);

// Which build of the wheel suits this GPU and driver; `otherwise` if there is no wheel.
std::string other_build(const std::optional<model::Wheel>& wheel, const model::Model& model,
                        const model::Operation* call, std::string otherwise);

// Whether the program's exception says this status, by its name or in the runtime's words. A
// runtime that is linked in shows it in no other way.
bool raised_insufficient_driver(const read::Ending& ending);

}  // namespace gputrace::cuda
