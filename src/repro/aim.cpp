#include "repro/aim.h"

#include "model/hazards/hazard.h"
#include "model/launch.h"
#include "model/polling.h"
#include "read/call_stream.h"
#include "read/input_error.h"

namespace gputrace::repro {
namespace {

using diagnose::Finding;
using read::Call;
using Kind = Aim::Kind;
using model::Role;

constexpr size_t kMostSuspects = 16;
constexpr uint64_t kShortestHangNs = 500'000'000;

bool launches(const Call& call) { return call.signature->role == Role::kLaunches; }
bool never_returned(const Call& call) { return call.state == Call::State::kNeverReturned; }

std::vector<Call> calls_of(const Finding& finding) {
  std::vector<Call> calls;
  for (const model::CallInContext& suspect :
       std::span(finding.suspects).last(std::min(finding.suspects.size(), kMostSuspects)))
    calls.push_back(suspect.call);
  if (finding.culprit) calls.push_back(finding.culprit->call);
  if (finding.other) calls.push_back(finding.other->call);
  if (finding.reason.awaited_launch) calls.push_back(*finding.reason.awaited_launch);
  if (const auto& hazard = finding.reason.hazard) {
    for (const model::Access* access : {&hazard->earlier, &hazard->later}) {
      if (access->command) calls.push_back(access->command->call);
    }
  }
  return calls;
}

// The wait in which the process was left: that of the culprit's thread, or else the first.
std::optional<Call> endless_wait(const Call& culprit) {
  model::Model model(*culprit.process);
  std::map<uint32_t, model::Polling> polls;
  std::map<uint32_t, Call> waits;
  read::for_each_call(std::array{culprit.process}, read::Order::kEffect, [&](const Call& call) {
    const model::Operation& operation = model.lower(call);
    if (call.depth == 0) polls[call.thread].apply(operation);
    if (call.depth == 0 && never_returned(call)) waits[call.thread] = call;
    model.apply(operation);
  });
  for (const auto& [thread, polling] : polls) {
    if (polling.is_waiting()) waits.try_emplace(thread, polling.poll());
  }
  if (waits.empty()) return std::nullopt;
  return waits.contains(culprit.thread) ? waits[culprit.thread] : waits.begin()->second;
}

// The call that told the program, if the one to blame did not.
std::optional<Call> reporter_of(const Finding& finding) {
  for (const diagnose::Consequence& consequence : finding.consequences) {
    if (consequence.call.failed()) return consequence.call;
  }
  return std::nullopt;
}

std::pair<Kind, std::optional<Call>> judge(const Finding& finding, const Call& culprit) {
  const read::Ending& ending = finding.ending;
  const read::Value notes = launches(culprit) ? model::notes_of_launch(culprit) : read::Value{};
  if (const auto& hazard = finding.reason.hazard)
    return {hazard->kind == model::Hazard::Kind::kRace ? Kind::kRace : Kind::kMistake, {}};
  if (finding.rule.starts_with("host-memory-")) return {Kind::kMistake, {}};
  if (culprit.failed()) return {Kind::kRefusal, culprit};
  if (notes["overrun"] || (finding.rule == "heap-corrupted" && launches(culprit)))
    return {Kind::kOverrun, {}};
  if (notes["nan"] || notes["infinity"]) return {Kind::kNan, {}};
  if (culprit.succeeded() && culprit.signature->role == Role::kBuilds)
    return {Kind::kLateFailure, culprit};
  if (const std::optional<Call> reporter = reporter_of(finding)) return {Kind::kRefusal, reporter};
  if (never_returned(culprit) && ending.is_own_doing() && ending.thread == culprit.thread)
    return {Kind::kCrash, culprit};
  const std::optional<Call> wait = endless_wait(culprit);
  // A watchdog ends a hang by an abort.
  const bool is_about_wait = wait && ending.time_ns >= wait->start_ns + kShortestHangNs &&
                             (wait->is(culprit) || finding.reason.awaited_launch);
  if (finding.led_to_ending && ending.crashed() &&
      (!is_about_wait || !ending.gave_up() || !finding.reason.kernels_deed.empty()))
    return {Kind::kCrash, {}};
  if (wait) return {Kind::kHang, wait};
  if (launches(culprit) && (notes["sync_status"].number() != 0 || !finding.consequences.empty()))
    return {Kind::kLateFailure, culprit};
  return {Kind::kMistake, {}};
}

void check_library(const Call& call) {
  const read::Signature& signature = *call.signature;
  if (signature.library != nullptr && !is_one_of(signature.api, "c10 cupti nccl")) return;
  throw read::InputError(
      signature.api == "nccl"
          ? "the fault lies in NCCL, which needs the job's other ranks. A reproducer is one "
            "process."
          : fmt::format("{} is no call of OpenCL's or of a CUDA library's, so no program on those "
                        "can make it.",
                        in_quotes(call.name())));
}

}  // namespace

bool Aim::needs_contents() const {
  if (kind == Kind::kResults) return true;
  return std::ranges::any_of(calls,
                             [](const Call& call) { return launches(call) && !call.failed(); });
}

bool Aim::needs_holdings() const {
  if (finding == nullptr || finding->rule.ends_with("-not-exhausted")) return false;
  const auto ran_out = [](const Call& call) {
    return call.failed() && call.status_has({Word::kNoMemory});
  };
  return contains_any(finding->rule, {"-leak", "-out-of-memory", "-out-of-host-memory"}) ||
         (judged && ran_out(*judged)) || std::ranges::any_of(finding->inner_failures, ran_out);
}

Aim aim_at(const diagnose::Diagnosis& diagnosis) {
  if (diagnosis.findings.empty())
    throw read::InputError(
        "this trace shows no GPU fault. `gputrace repro --until end` replays its work, and prints "
        "what that computes.");
  const Finding& finding = diagnosis.findings.front();
  Aim aim{Kind::kMistake, &finding, calls_of(finding), {}};
  if (finding.rule.starts_with("gputrace-"))
    throw read::InputError("gputrace itself ended the program, so its calls alone would not.");
  if (aim.calls.empty() && !reporter_of(finding))
    throw read::InputError(
        fmt::format("the finding ({}) lies in no call, so no program of calls would show it. "
                    "`gputrace repro --until end` replays those that were made.",
                    finding.rule));
  const Call culprit = finding.culprit     ? finding.culprit->call
                       : aim.calls.empty() ? *reporter_of(finding)
                                           : aim.calls.back();
  check_library(culprit);
  std::tie(aim.kind, aim.judged) = judge(finding, culprit);
  if (aim.judged) aim.calls.push_back(*aim.judged);
  std::erase_if(aim.calls, [&](const Call& call) { return call.process != culprit.process; });
  const auto id_of = [](const Call& call) { return std::pair(call.thread, call.number); };
  std::ranges::sort(aim.calls, {}, id_of);
  aim.calls.erase(std::ranges::unique(aim.calls, {}, id_of).begin(), aim.calls.end());
  std::ranges::stable_sort(aim.calls, {}, &Call::start_ns);
  std::ranges::for_each(aim.calls, check_library);
  return aim;
}

Aim aim_until(const Call& last) {
  check_library(last);
  return {Kind::kResults, nullptr, {last}, last.failed() ? std::optional(last) : std::nullopt};
}

}  // namespace gputrace::repro
