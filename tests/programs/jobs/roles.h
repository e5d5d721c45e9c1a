// The two things that a process of the job can be. Each returns its exit status.
#pragma once

#include "plan.h"

int run_launcher(const Options& options, char** arguments);
int run_rank(const Plan& plan);
