// What `run --deep` saw happen to the host memory of copies that do not block.

#include "diagnose/pending_copies.h"
#include "diagnose/rule.h"

namespace gputrace::diagnose {
namespace {

constexpr size_t kMostFindings = 8;

// The line that makes the copy finish.
std::string wait_for(const read::Call& copy) {
  const api::Operand& queue = copy.signature->meaning.queue();
  if (const api::Operand& blocking = copy.clause(Word::kBlocks).first())
    return fmt::format(
        "pass CL_TRUE as {}, or call clWaitForEvents on its event or clFinish on its queue",
        blocking.text);
  return fmt::format(
      "call {} on {}, or wait for an event recorded after the copy,",
      copy.name().starts_with("cuda") ? "cudaStreamSynchronize" : "cuStreamSynchronize",
      copy.value_of(queue).number() == 0 ? "the default stream" : "its stream");
}

// "between that call and NAME at main.c:40 in close"
std::string between_calls(const SpoiltCopy& spoilt, symbols::Symbolizer& symbols) {
  return fmt::format("between {} and {}",
                     !spoilt.after || spoilt.after->is(spoilt.copy)
                         ? "that call"
                         : describe(*spoilt.after, symbols),
                     spoilt.before ? describe(*spoilt.before, symbols) : "a later one");
}

Reason blame(const SpoiltCopy& spoilt, const Outcome& outcome, std::string_view deed,
             std::string_view how) {
  const read::Call& copy = spoilt.copy;
  const bool is_destination = spoilt.fact["is_destination"].number() != 0;
  const std::string place = outcome.symbols.location(copy);
  Reason reason{
      .why = fmt::format(
          "the copy{}{} does not block, so it may {} its {} of host memory at {:#x} at any time "
          "until it has finished. That memory was {} {}, before the program had waited for the "
          "copy. {}",
          place.empty() ? "" : " at ", place, is_destination ? "write" : "read",
          exact_bytes(spoilt.size_bytes), spoilt.fact["address"].number(), deed, how,
          is_destination ? "Whatever is put there next can be overwritten"
                         : "What the device gets depends on timing"),
      .blames = copy,
      .is_always_a_fault = true,
      .headline = fmt::format("{} still needed host memory that was {}", copy.name(), deed)};
  for (const api::Clause& clause : copy.signature->meaning.clauses()) {
    if (clause.word != (is_destination ? Word::kWrites : Word::kReads) ||
        !copy[clause.first().text])
      continue;
    reason.marked = clause.first().text;
    reason.label = fmt::format("{} too soon", deed);
  }
  return reason;
}

std::vector<Reason> freed(const Outcome& outcome) {
  std::vector<Reason> reasons;
  for (const SpoiltCopy& spoilt : spoilt_copies(outcome.process(), Spoilt::kFreed)) {
    const std::string_view function = spoilt.fact["function"].text();
    const std::string place = outcome.symbols.location(outcome.process(), spoilt.fact["stack"]);
    // `delete` and the like end in `free`, so that name would only mislead.
    std::string how = function == "free" ? "" : fmt::format("by {} ", function);
    how += place.empty() ? "after that call" : "at " + place;
    if (function.empty()) how = "or made unreadable " + between_calls(spoilt, outcome.symbols);
    Reason& reason = reasons.emplace_back(blame(spoilt, outcome, "freed", how));
    reason.help = fmt::format("{} before the memory is freed{}{}", wait_for(spoilt.copy),
                              place.empty() ? "" : " at ", place);
    if (reasons.size() == kMostFindings) break;
  }
  return reasons;
}

std::vector<Reason> changed(const Outcome& outcome) {
  std::vector<Reason> reasons;
  for (const SpoiltCopy& spoilt : spoilt_copies(outcome.process(), Spoilt::kChanged)) {
    Reason& reason = reasons.emplace_back(
        blame(spoilt, outcome, "changed", between_calls(spoilt, outcome.symbols)));
    // An earlier command that is missing may have been the one to write there.
    reason.confidence = confirmed_if(!outcome.process().has_gaps());
    reason.help =
        fmt::format("{} before the memory is changed{}; or give each copy memory of its own",
                    wait_for(spoilt.copy),
                    spoilt.fact["on_stack"] ? " or, as it is on the stack, goes out of scope" : "");
    if (reasons.size() == kMostFindings) break;
  }
  return reasons;
}

std::vector<std::string> gaps_in_watching(const read::Process& process) {
  std::vector<std::string> gaps;
  if (process.fact("unwatched"))
    gaps.emplace_back(
        "--deep could not watch the host memory of every copy that does not block: there were too "
        "many or they were too large, or a kernel that could write there was not waited for.");
  if ((process.has_gaps() || process.fact("unwrapped")) &&
      (process.fact("host_memory_changed") || process.fact("host_memory_freed")))
    gaps.emplace_back(
        "Where calls are missing, it is not known whether a copy's host memory was changed or "
        "freed too soon.");
  return gaps;
}

const RuleSet kRules(
    api::Family::kNone, Priority::kLateErrors,
    {
        {.id = "host-memory-freed-during-copy",
         .explanation =
             "A copy that does not block uses its host memory after the call has returned. Under "
             "--deep, that memory was freed before the program can have learnt that the copy had "
             "finished. That is a fault even in a run where the copy was quick enough.",
         .found = freed},
        {.id = "host-memory-changed-during-copy",
         .explanation =
             "A copy that does not block reads its host memory after the call has returned. Under "
             "--deep, that memory changed before the program can have learnt that the copy had "
             "finished, and no other copy or kernel can have written it. That is a fault even in "
             "a run where the copy was quick enough.",
         .found = changed,
         .not_seen = gaps_in_watching},
    });

}  // namespace
}  // namespace gputrace::diagnose
