#include "report/html/selection.h"

#include "read/call_stream.h"

namespace gputrace::report::html {
namespace {

constexpr size_t kMostNamed = 2 * kMostFindings;  // Enough for each to be a pair.
constexpr uint64_t kNeighbours = 100;
constexpr uint64_t kMostOfOneFailure = 20;
constexpr uint64_t kMostFailures = 1000;

std::set<CallId> named_calls(const diagnose::Diagnosis& diagnosis) {
  std::set<CallId> named;
  const auto add = [&](const read::Call& call) {
    if (named.size() < kMostNamed) named.insert(id_of(call));
  };
  for (const diagnose::Finding& finding : diagnosis.findings) {
    if (finding.culprit) add(finding.culprit->call);
    if (finding.reason.other) add(*finding.reason.other);
  }
  for (const diagnose::Finding& finding : diagnosis.findings) {
    for (const model::CallInContext& suspect : finding.suspects) add(suspect.call);
    for (const diagnose::Consequence& consequence : finding.consequences) add(consequence.call);
  }
  return named;
}

}  // namespace

Selection::Selection(const Report& report) {
  const std::set<CallId> named = named_calls(report.diagnosis);
  std::map<std::pair<const read::Signature*, int32_t>, uint64_t> repeats;
  uint64_t failures = 0;
  read::for_each_call(report.run.processes, read::Order::kEntry, [&](const read::Call& call) {
    const uint64_t position = call_count_++;
    if (named.contains(id_of(call))) {
      for (uint64_t near = position - std::min(position, kNeighbours);
           near <= position + kNeighbours; ++near)
        essential_.insert(near);
    } else if (!call.succeeded() && failures < kMostFailures &&
               ++repeats[{call.signature, call.status}] <= kMostOfOneFailure) {
      ++failures;
      essential_.insert(position);
    }
  });
}

bool Selection::keeps(uint64_t position, uint64_t most_calls) const {
  const uint64_t from_start = most_calls / 5;
  return position < from_start || call_count_ - position <= most_calls - from_start ||
         essential_.contains(position);
}

}  // namespace gputrace::report::html
