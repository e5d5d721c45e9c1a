#include "model/waiting.h"

#include <fmt/format.h>

#include "format/no_wait.h"

namespace gputrace::model {

std::string_view why_no_wait(uint64_t reason) {
  constexpr std::array<std::string_view, format::kNoWaitCount> kReasons = {
      "a stream was being captured into a graph",
      "a stream might have been waiting for a host function or a value",
      "one of NCCL's kernels might have been waiting for another rank",
      "a user event was still unset", "an earlier command had not started in time"};
  return reason < kReasons.size() ? kReasons[reason] : "it was not safe to";
}

std::string describe_waiting(const read::Process& process) {
  std::vector<std::string_view> reasons;
  for (const read::Value& fact : process.facts("sync_skipped"))
    reasons.push_back(why_no_wait(fact["reason"].number()));
  if (reasons.empty()) return "on: gputrace waited after each launch";
  return fmt::format("on, but gputrace did not wait after a launch when {}",
                     fmt::join(reasons, ", nor when "));
}

}  // namespace gputrace::model
