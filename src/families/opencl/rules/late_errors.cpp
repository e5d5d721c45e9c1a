// Commands that were accepted and failed later: an enqueue only queues.

#include <csignal>

#include "families/library/heap.h"
#include "families/opencl/evidence.h"
#include "installation/cpu_devices.h"
#include "installation/gpu_drivers.h"

namespace gputrace::opencl {
namespace {

using read::Call;

std::string check_indices(const model::Model& model) {
  const bool is_on_oclgrind =
      model.process().fact("opencl_device")["platform"].text() == "Oclgrind";
  return fmt::format(
      "check the kernel's indices against the sizes of its buffers and its global size; {}{}",
      model.is_deep() ? "" : "`gputrace run --deep` names a buffer that it writes outside, and ",
      is_on_oclgrind ? "Oclgrind's messages on stderr have the line" : "Oclgrind finds the line");
}

std::string name_of(const model::Model& model, const Call& command) {
  const std::string_view kernel = model.objects().kernel_symbol(command);
  return kernel.empty() ? "the command of " + command.name() : "kernel " + in_quotes(kernel);
}

// One suspect is blamed, and several are listed.
Reason among(const std::vector<Call>& suspects, const model::Model& model, std::string_view event) {
  Reason reason{.confidence = Confidence::kLikely,
                .is_always_a_fault = true,
                .call_is_innocent = true,
                .kernels_deed = "faulted"};
  std::vector<std::string> names;
  names.reserve(suspects.size());
  for (const Call& suspect : suspects) names.push_back(name_of(model, suspect));
  if (suspects.size() == 1) {
    reason.why = fmt::format("{} while {} was the only work not known to have finished", event,
                             names.front());
    reason.help = check_indices(model);
    reason.blames = suspects.front();
  } else {
    reason.why =
        fmt::format("{} while these were not known to have finished: {}", event, listed(names, 12));
    reason.help = how_to_tell_apart(suspects);
    reason.suspects = suspects;
  }
  return reason;
}

bool reports_failed_event(const Case& c) {
  return c.status_is({"CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"});
}

bool is_cancellation(const model::Work& work) { return work.latest.has(Word::kCompletes); }

Verdict cancelled_by_program(const Case& c) {
  const std::vector<model::Work> awaited = c.model.order().awaited_by(c.call);
  const auto cancelled = std::ranges::find_if(awaited, is_cancellation);
  if (!reports_failed_event(c) || cancelled == awaited.end()) return std::nullopt;
  const Call& cancellation = cancelled->latest;
  return Reason{.why = fmt::format("the program set a user event to the error {}, which cancels "
                                   "every command that waits for it; {} then returned {}",
                                   cancellation["execution_status"].signed_number(),
                                   c.describe(c.call), status_text(c.call)),
                .help =
                    "set the event to CL_COMPLETE to let the commands run, or find why the program "
                    "gave up on them",
                .blames = cancellation};
}

Reason blame_command(const model::Model& model, const model::FailedWork& failed) {
  return {.why = fmt::format("{} was queued, and then ended with {}", name_of(model, failed.call),
                             status_text("cl_status", failed.status)),
          .help = std::string(
              model.objects().kernel_symbol(failed.call).empty()
                  ? "check the command's buffers, and the commands before it in its queue"
                  : check_indices(model)),
          .blames = failed.call,
          .is_always_a_fault = true,
          .kernels_deed = failed.call.signature->role == model::Role::kLaunches ? "faulted" : ""};
}

Verdict awaited_command_failed(const Case& c) {
  if (!reports_failed_event(c)) return std::nullopt;
  std::optional<model::FailedWork> first = c.model.order().failed_work();
  for (const read::Value& failed : c.call.notes().all("failed_event")) {
    const model::Object* event = c.model.objects().find("cl_event", failed["handle"].number());
    if (event != nullptr && (!first || event->created.start_ns < first->call.start_ns))
      first = {event->created, {}, failed["status"].signed_number()};
  }
  if (first) return blame_command(c.model, *first);
  // The driver does not say which it was.
  std::vector<Call> commands;
  for (const uint64_t handle : c.call.awaited_events) {
    if (const model::Object* event = c.model.objects().find("cl_event", handle))
      commands.push_back(event->created);
  }
  if (commands.empty() || c.call.notes()["sound_events"].number() >= commands.size())
    return std::nullopt;
  return among(commands, c.model,
               fmt::format("{} returned {}", c.describe(c.call), status_text(c.call)));
}

Verdict command_failed_unawaited(const Outcome& outcome) {
  const model::Order& work = outcome.model.order();
  const auto& failed = work.failed_work();
  if (!failed || failed->call.signature->family != kOpenCl || failed->was_reported ||
      std::ranges::any_of(work.unfinished(kOpenCl, model::Role::kOther), is_cancellation))
    return std::nullopt;
  return blame_command(outcome.model, *failed);
}

// Other drivers mean these statuses as the specification does.
Verdict nvidia_reports_fault(const Case& c) {
  constexpr int32_t kIllegalAccess = -9999;
  if ((c.call.role() != model::Role::kWaits && !c.call.signature->is_work()) ||
      (!c.status_is({"CL_OUT_OF_RESOURCES", "CL_INVALID_COMMAND_QUEUE"}) &&
       c.call.status != kIllegalAccess))
    return std::nullopt;
  const auto is_on_nvidia = [&](const Call& call) {
    return std::ranges::any_of(devices_of(c.model, call), [](const read::Value& device) {
      return device["vendor"].text().starts_with("NVIDIA");
    });
  };
  const model::Object* queue = c.model.objects().named_by(c.call, "command_queue");
  const std::vector<Call> suspects = kernels_in_flight(c.model);
  // A wait for events names no queue.
  const bool is_nvidia =
      c["command_queue"] ? is_on_nvidia(c.call) : std::ranges::any_of(suspects, is_on_nvidia);
  if (!is_nvidia || suspects.empty() || (queue != nullptr && queue->released)) return std::nullopt;
  // A launch may be refused so for its own sake too, but not one that has just been accepted.
  const bool may_be_refusal = c.call.role() == model::Role::kLaunches &&
                              c.status_is({"CL_OUT_OF_RESOURCES"}) &&
                              std::ranges::none_of(suspects, [&](const Call& earlier) {
                                return c.model.objects().kernel_symbol(earlier) == c.call.kernel &&
                                       model::Geometry::of(earlier) == model::Geometry::of(c.call);
                              });
  if (may_be_refusal) return std::nullopt;
  return among(
      suspects, c.model,
      fmt::format("{} returned {}, which is how NVIDIA's driver reports a kernel's bad access,",
                  c.describe(c.call), status_text(c.call)));
}

std::string crash_words(const read::Ending& ending) {
  if (ending.kind == read::Ending::Kind::kAssertion) return "a failed assertion";
  const read::Value address = ending.details["address"];
  return read::signal_name(ending.signal) +
         (address ? fmt::format(" at address {:#x}", address.number()) : "");
}

Reason at_address(Reason reason, const read::Ending& ending) {
  if (ending.details["address"] && (ending.signal == SIGSEGV || ending.signal == SIGBUS))
    reason.faulting_address = ending.details["address"].number();
  return reason;
}

// A driver that runs kernels on the CPU names their code after them.
Verdict crashed_in_named_kernel(const model::Model& model, const read::Ending& ending,
                                const symbols::Frames& frames, const std::vector<Call>& suspects) {
  std::vector<Call> named;
  std::ranges::copy_if(suspects, std::back_inserter(named), [&](const Call& launch) {
    const std::string kernel(model.objects().kernel_symbol(launch));
    return !kernel.empty() && std::ranges::any_of(frames, [&](const symbols::Frame& frame) {
      return frame.function.starts_with("_pocl_kernel_" + kernel + "_workgroup") ||
             frame.module.ends_with("/" + kernel + ".so");
    });
  });
  if (named.empty()) return std::nullopt;
  Reason reason =
      among(named, model, "the process died of " + crash_words(ending) + " in a kernel's own code");
  if (named.size() > 1) return reason;
  reason.confidence = Confidence::kConfirmed;
  reason.why =
      fmt::format("the process died of {} in the code of {}, which this driver runs on the CPU",
                  crash_words(ending), name_of(model, named.front()));
  return reason;
}

// Other drivers compile kernels into memory that is no module's. Intel's catches the signal there,
// and raises it again from its handler.
Verdict crashed_in_kernel(const model::Model& model, const read::Ending& ending,
                          symbols::Symbolizer& symbols, std::vector<Call> suspects) {
  const symbols::Frames frames = symbols.frames(model.process(), ending.stack);
  if (Verdict named = crashed_in_named_kernel(model, ending, frames, suspects))
    return at_address(*named, ending);
  const auto is_generated = [](const symbols::Frame& frame) {
    return frame.module.empty() && !frame.is_python;
  };
  const auto inner = std::ranges::find_if(frames, [](const symbols::Frame& frame) {
    return !model::is_driver_library(base_name(frame.module)) &&
           !symbols::is_language_runtime(frame.module);
  });
  // A call through a bad pointer also ends up outside every module, and faults at that address.
  if (inner == frames.end() || !is_generated(*inner) || ending.signal == SIGABRT ||
      inner->offset - ending.details["address"].number() <= 1)
    return std::nullopt;
  // A program that is itself compiled at run time, as Java's are, has such code of its own.
  std::erase_if(suspects, [&](const Call& launch) {
    return !model::runs_on_cpu(launch, model.objects()) ||
           std::ranges::any_of(symbols.frames(launch), is_generated);
  });
  if (suspects.empty()) return std::nullopt;
  return at_address(
      among(suspects, model,
            fmt::format("the process died of {} in code that was compiled at run time, as this "
                        "driver's kernels are,",
                        crash_words(ending))),
      ending);
}

// A thread that has used up its stack cannot run a handler, so only the launcher sees the signal.
Verdict overflowed_stack(const model::Model& model, const read::Ending& ending,
                         std::vector<Call> suspects) {
  std::erase_if(suspects,
                [&](const Call& launch) { return !model::runs_on_cpu(launch, model.objects()); });
  if (ending.signal != SIGSEGV || ending.thread != 0 || ending.stack || suspects.empty())
    return std::nullopt;
  Reason reason =
      among(suspects, model,
            "a thread that made no calls died of SIGSEGV with no stack left to record it,");
  reason.kernels_deed = {};
  reason.why += ". This driver keeps a kernel's private arrays on its threads' stacks";
  if (suspects.size() == 1)
    reason.help =
        "move the kernel's large private arrays to global memory, or raise ulimit -s; if "
        "it has none, look for endless recursion on another thread of the program";
  return reason;
}

Verdict crashed_on_driver_thread(const Outcome& outcome) {
  const std::vector<Call> suspects =
      outcome.ending.crashed() ? kernels_in_flight(outcome.model) : std::vector<Call>();
  if (suspects.empty()) return std::nullopt;
  if (Verdict in_kernel =
          crashed_in_kernel(outcome.model, outcome.ending, outcome.symbols, suspects))
    return in_kernel;
  if (outcome.last_call != nullptr &&
      outcome.last_call->signature->role == model::Role::kLaunches) {
    if (Verdict overflow = overflowed_stack(outcome.model, outcome.ending, suspects))
      return overflow;
  }
  if (!library::sign_of_damaged_heap(outcome.ending, outcome.symbols).empty()) return std::nullopt;
  const symbols::Frames frames = frames_of_ending(outcome.ending, outcome.symbols);
  // Any other module on the stack may be the program's own, in a callback.
  bool is_in_driver = false;
  for (const symbols::Frame& frame : frames) {
    const std::string_view file = base_name(frame.module);
    is_in_driver = is_in_driver || model::is_driver_library(file);
    if (!model::is_driver_library(file) && !file.empty() && !symbols::is_language_runtime(file))
      return std::nullopt;
  }
  if (!is_in_driver) return std::nullopt;
  return among(suspects, outcome.model,
               "a thread of the driver's died of " + crash_words(outcome.ending));
}

Verdict crashed_during_call(const Case& c) {
  if (!c.ending.crashed()) return std::nullopt;
  std::vector<Call> suspects = kernels_in_flight(c.model);
  if (c.call.role() == model::Role::kLaunches) {
    std::erase_if(suspects,
                  [&](const Call& earlier) { return earlier.stack_id == c.call.stack_id; });
    suspects.push_back(c.call);
  }
  const bool awaits_work = c.call.role() == model::Role::kLaunches ||
                           c.call.completes != model::Operation::Completes::kNothing;
  if (c.ending.thread != c.call.thread && !awaits_work) return std::nullopt;
  if (Verdict overflow = overflowed_stack(c.model, c.ending, suspects)) return overflow;
  // The launch itself may not have returned by the time that another thread runs its kernel.
  const bool may_be_in_kernel = c.ending.thread == c.call.thread ||
                                (c.ending.thread == 0 && c.call.role() == model::Role::kLaunches);
  return may_be_in_kernel ? crashed_in_kernel(c.model, c.ending, c.symbols, suspects)
                          : std::nullopt;
}

// With no failure to go by, only a second driver can tell a wrong kernel from a wrong compiler.
std::vector<std::string> how_to_compare_drivers(const Outcome& end) {
  const bool gave_up = end.ending.kind == read::Ending::Kind::kExit || end.ending.gave_up();
  const bool launched = std::ranges::any_of(end.process().signatures(), [](const auto& function) {
    return function.family == kOpenCl && function.role == model::Role::kLaunches;
  });
  if (!end.ending.is_bad() || !end.ending.is_own_doing() || !gave_up || !launched ||
      !end.did_work || end.ties.words().are_about_a_file())
    return {};
  std::string note =
      "A driver can also compile a correct kernel wrongly. After `gputrace run --keep-data`, "
      "`gputrace repro --until end` writes a program that compares the results of two drivers.";
  for (const Value& device : end.process().facts("opencl_device")) {
    const std::string_view platform = device["platform"].text();
    if (platform == "Clover" || platform == "Intel Gen OCL Driver")
      return {fmt::format("{} This run had {}, which is no longer maintained.", note,
                          platform == "Clover" ? "Mesa's Clover" : "Beignet")};
  }
  return {note};
}

const RuleSet kRules(
    kOpenCl, Priority::kLateErrors,
    {
        {.id = "cl-user-event-cancelled",
         .explanation = "A user event was set to a negative status, which ends every command that "
                        "waits for it. The call that waited only reports that.",
         .failed = cancelled_by_program},
        {.id = "cl-command-failed",
         .explanation = "An enqueue that succeeds has only queued its command. This one then "
                        "failed, as its event shows; a call that waits for the event returns "
                        "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST.",
         .failed = awaited_command_failed,
         .ended = command_failed_unawaited,
         .notes = how_to_compare_drivers},
        {.id = "cl-kernel-fault",
         .explanation =
             "NVIDIA's OpenCL driver reports a kernel's bad memory access at a later "
             "read, wait or launch, as CL_OUT_OF_RESOURCES, CL_INVALID_COMMAND_QUEUE or -9999. "
             "The suspects are the kernels queued since the last clean wait.",
         .failed = nvidia_reports_fault},
        {.id = "cl-kernel-crashed",
         .explanation = "A driver for the CPU, such as PoCL, runs kernels in the program's own "
                        "process, so a kernel's bad access kills the process from one of the "
                        "driver's threads. The enqueue had already returned success.",
         .never_returned = crashed_during_call,
         .ended = crashed_on_driver_thread},
    });

}  // namespace
}  // namespace gputrace::opencl
