// A crash on the host memory that a copy was given.

#include <csignal>

#include "diagnose/rule.h"

namespace gputrace::diagnose {
namespace {

// Absent unless the address that faulted lies in the host's end of the copy.
Verdict fault_in(const model::Operation& copy, const model::Model& model,
                 const read::Ending& ending) {
  if ((ending.signal != SIGSEGV && ending.signal != SIGBUS) || !ending.details["address"])
    return std::nullopt;
  const uint64_t address = ending.details["address"].number();
  for (const model::Range& range : copy.ranges) {
    const uint64_t start = range.base;
    const uint64_t size = range.reach_bytes();
    if (!range.is_at_pointer() || range.side == model::Range::Side::kDevice || start == 0 ||
        address - start >= size || model.objects().memory_at(start) != nullptr)
      continue;
    return Reason{
        .why = fmt::format(
            "it was told of {} of host memory at {:#x}, and the process died of {} at offset {} in "
            "them: the memory is smaller than that, read-only, or was freed before the copy ended",
            exact_bytes(size), start, read::signal_name(ending.signal), grouped(address - start)),
        .help = "give it host memory of the full size, and keep that until the copy has finished",
        .marked = range.memory->text,
        .label = "not all there",
        .is_always_a_fault = true};
  }
  return std::nullopt;
}

// A driver may copy on a thread of its own, which has made no calls.
Verdict during_call(const Case& c) {
  if (c.ending.thread != 0 && c.ending.thread != c.call.thread) return std::nullopt;
  return fault_in(c.call, c.model, c.ending);
}

Verdict after_call(const Outcome& outcome) {
  if (outcome.ending.thread != 0) return std::nullopt;
  for (const model::Work& copy :
       outcome.model.order().unfinished(api::Family::kOpencl, model::Role::kCopies)) {
    Verdict reason = fault_in(copy.latest, outcome.model, outcome.ending);
    if (!reason) continue;
    reason->confidence = Confidence::kLikely;
    reason->blames = copy.latest;
    return reason;
  }
  return std::nullopt;
}

const RuleSet kRules(
    api::Family::kNone, Priority::kLateErrors,
    {
        {.id = "bad-host-memory",
         .explanation = "No driver can check how much memory lies behind a host pointer. The "
                        "process crashed on an address inside the range that a copy was given. A "
                        "copy that does not block uses that range after the call has returned.",
         .never_returned = during_call,
         .ended = after_call},
    });

}  // namespace
}  // namespace gputrace::diagnose
