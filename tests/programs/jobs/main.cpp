// A training job for the stand-in NCCL. options.cpp has its usage.
#include "roles.h"

int main(int, char** arguments) {
  const Plan plan(read_options(arguments));
  const Options& options = plan.options;
  if (options.only_describes) {
    plan.describe();
    return 0;
  }
  if (!options.store.empty()) return run_rank(plan);
  // A fault that does not suit the plan is refused here, before there are ranks.
  plan.step(options.guilty_rank, options.faulty_step);
  return run_launcher(options, arguments);
}
