// Deaths that gputrace itself brought about.
#include <csignal>

#include "diagnose/rule.h"
#include "format/gpu_libraries.h"

namespace gputrace::diagnose {
namespace {

using Kind = read::Ending::Kind;
using format::State;

// A filter that kills runs no handler, so only a parent sees the signal.
bool may_have_met_a_filter(const read::Ending& ending) {
  return ending.signal == SIGSYS || (ending.kind == Kind::kUnknown && !ending.replaced_by_exec &&
                                     ending.process->header().is(State::kMayBeFiltered));
}

Verdict forbidden_system_call(const Outcome& end) {
  const bool was_ours = end.ending.details["in_tracer"] ||
                        (!end.ending.stack && end.process().header().own_system_calls != 0);
  if (!may_have_met_a_filter(end.ending) || !was_ours) return std::nullopt;
  return Reason{
      .confidence = confirmed_if(end.ending.signal == SIGSYS &&
                                 (end.ending.stack || end.process().threads().size() == 1)),
      .why = fmt::format("the process {} while gputrace was making a system call of its own, which "
                         "the program's seccomp filter forbids. This is gputrace's doing, and no "
                         "fault of the program",
                         end.ending.signal == SIGSYS ? "was killed by SIGSYS" : "vanished"),
      .help =
          "turn the program's sandbox off while tracing, or have its filter return an error "
          "and not kill; the program should run as usual without gputrace",
      .is_always_a_fault = true,
      .call_is_innocent = true};
}

bool was_loaded_by_gputrace(const read::Process& process, std::string_view file_name) {
  return std::ranges::any_of(process.facts("tracer_module"), [&](const read::Value& fact) {
    const read::Module* module = process.module(fact["module"].number());
    return module != nullptr && module->file_name() == file_name;
  });
}

Verdict crashed_in_own_call(const Outcome& end) {
  const read::Ending& ending = end.ending;
  if (!ending.is_bad() || !ending.is_own_doing()) return std::nullopt;
  const std::string module = module_that_ended(ending, end.symbols);
  const bool is_in_our_library = was_loaded_by_gputrace(end.process(), module);
  // One of the program's own handlers may exit or abort wherever its signal finds the thread.
  const bool is_in_our_call =
      ending.details["in_tracer"] && (!ending.gave_up() || format::is_gpu_library(module));
  if (!is_in_our_call && !is_in_our_library) return std::nullopt;
  const std::string how = ending.kind == Kind::kExit
                              ? fmt::format("exited with status {}", ending.status)
                              : "died of " + read::signal_name(ending.signal);
  return Reason{
      .confidence = confirmed_if(is_in_our_call),
      .why = fmt::format(
          "the process {} {}. The program did not ask for that, so the trace shows no fault of its "
          "own there",
          how,
          is_in_our_library ? fmt::format("in {}, which gputrace had loaded", module)
          : format::is_gpu_library(module)
              ? fmt::format("in {}, inside a call that gputrace made to learn more", module)
              : "inside gputrace, or a call that gputrace made to learn more"),
      .help = fmt::format("run the program {}. If it then works, please report this to gputrace's "
                          "developers; if it "
                          "still crashes, memory was already corrupt",
                          is_in_our_library || contains(module, "cupti") ? "with GPUTRACE_CUPTI=0"
                                                                         : "without gputrace"),
      .is_always_a_fault = true,
      .call_is_innocent = true};
}

std::vector<std::string> unmarked_system_calls(const read::Process& process) {
  const bool has_own_ending =
      process.header().is(State::kHasEnded) && process.fact("signal")["signal"].number() != SIGSYS;
  if (!process.header().is(State::kMayBeFiltered) || has_own_ending) return {};
  return {
      "The program may have a seccomp filter. gputrace makes system calls of its own, and a "
      "filter that kills for one of them ends the program."};
}

const RuleSet kRules(
    api::Family::kNone, Priority::kOwnHarm,
    {
        {.id = "gputrace-hit-seccomp-filter",
         .explanation = "gputrace opens and writes its trace from inside the program. A seccomp "
                        "filter that kills for such a system call ends a program that would have "
                        "lived untraced.",
         .not_seen = unmarked_system_calls,
         .harmed = forbidden_system_call},
        {.id = "gputrace-crashed",
         .explanation = "The process died in gputrace's own code, in a query that gputrace made of "
                        "a driver, or in a library that gputrace had loaded. None of the program's "
                        "calls is blamed for that.",
         .harmed = crashed_in_own_call},
    });

}  // namespace
}  // namespace gputrace::diagnose
