#pragma once

#include "report/report.h"

namespace gputrace::report::diff {

// One thing that is not the same in both runs.
struct Difference {
  std::string name;
  std::optional<std::string> good;  // Absent where that run has no such thing.
  std::optional<std::string> bad;
};

struct EnvironmentDifference : Difference {
  std::string_view topic;  // library, driver, device, variable, system or program.
};

std::vector<EnvironmentDifference> environment_diff(const Report& good, const Report& bad);

}  // namespace gputrace::report::diff
