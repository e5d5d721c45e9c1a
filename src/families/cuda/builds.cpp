#include "families/cuda/builds.h"

namespace gputrace::cuda {

std::optional<model::Wheel> wheel_of(const Case& c) {
  return model::wheel_on(c.process(), c.symbols.frames(c.call));
}

std::optional<model::Wheel> wheel_of(const Outcome& outcome) {
  const read::Process& process = outcome.process();
  std::optional<model::Wheel> wheel =
      model::wheel_on(process, outcome.symbols.frames(process, outcome.ending.stack));
  if (wheel || outcome.last_call == nullptr) return wheel;
  return model::wheel_on(process, outcome.symbols.frames(*outcome.last_call));
}

std::string other_build(const std::optional<model::Wheel>& wheel, const model::Model& model,
                        const model::Operation* call, std::string otherwise) {
  if (!wheel) return otherwise;
  const std::optional<Gpu> gpu = gpu_of(model, call);
  return model::which_build_to_install(*wheel, gpu ? std::optional(gpu->capability) : std::nullopt,
                                       driver_of(model).value_or(Driver{}).level);
}

bool raised_insufficient_driver(const read::Ending& ending) {
  const std::optional<Exception> exception = Exception::of(ending);
  return exception && contains_any(exception->text, {"cudaErrorInsufficientDriver",
                                                     "driver version is insufficient"});
}

}  // namespace gputrace::cuda
