// Profiling, user events, and waits that cannot end.
#include "diagnose/thresholds.h"
#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

const Object* event_without_times(const Case& c) {
  return c.is("clGetEventProfilingInfo") && c.status_is({"CL_PROFILING_INFO_NOT_AVAILABLE"})
             ? given(c, "event")
             : nullptr;
}

bool is_user_event(const Object& event) { return event.created.has(Word::kUserEvent); }

Verdict queue_does_not_profile(const Case& c) {
  const Object* event = event_without_times(c);
  const Object* queue =
      event == nullptr ? nullptr : c.model.objects().named_by(event->created, "command_queue");
  if (queue == nullptr || (queue_properties(queue->created) & CL_QUEUE_PROFILING_ENABLE) != 0)
    return std::nullopt;
  return mistake(
      wrong("event", "not profiled",
            fmt::format("the event is from {}, on {}, which lacks CL_QUEUE_PROFILING_ENABLE",
                        c.describe(event->created), described(c, *queue)),
            "make the queue with CL_QUEUE_PROFILING_ENABLE"));
}

Verdict user_event_has_no_times(const Case& c) {
  const Object* event = event_without_times(c);
  if (event == nullptr || !is_user_event(*event)) return std::nullopt;
  return wrong("event", "a user event", fmt::format("{} has no times", described(c, *event)),
               "profile only the events of commands");
}

// Only launches and copies are followed until they finish.
bool is_known_to_have_finished(const Case& c, const read::Call& command) {
  const model::Role role = command.signature->role;
  return command.signature->is_work() && c.model.saw_everything() &&
         std::ranges::none_of(
             c.model.order().unfinished(kOpenCl, role), [&](const model::Work& work) {
               return work.since_ns <= command.start_ns && command.start_ns <= work.latest.start_ns;
             });
}

Verdict driver_kept_no_times(const Case& c) {
  const Object* event = event_without_times(c);
  if (event == nullptr || !is_known_to_have_finished(c, event->created)) return std::nullopt;
  return likely(wrong(
      "event", "no times",
      fmt::format("the program had waited for the command of {}, so either that failed, or the "
                  "driver of {} keeps no such time for it",
                  c.describe(event->created), with_driver(device_of(c))),
      "do without this time, or try another version of the driver"));
}

Verdict command_is_unfinished(const Case& c) {
  const Object* event = event_without_times(c);
  if (event == nullptr) return std::nullopt;
  return likely(wrong("event", "not finished",
                      fmt::format("the command of {} had not finished", c.describe(event->created)),
                      "wait for the event with clWaitForEvents before asking for its times"));
}

const Object* event_being_set(const Case& c) {
  return c.is("clSetUserEventStatus") ? given(c, "event") : nullptr;
}

Verdict not_a_user_event(const Case& c) {
  const Object* event = event_being_set(c);
  if (event == nullptr || is_user_event(*event)) return std::nullopt;
  return wrong("event", "not a user event",
               fmt::format("its event is {}, and only a user event's status can be set",
                           described(c, *event)),
               "use an event from clCreateUserEvent");
}

Verdict status_is_invalid(const Case& c) {
  const bool sets = c.is("clSetUserEventStatus");
  const std::string_view parameter = sets ? "execution_status" : "command_exec_callback_type";
  const int64_t status = c[parameter].signed_number();
  if (sets ? status <= 0 : status >= 0 && status <= int64_t{CL_SUBMITTED}) return std::nullopt;
  return wrong(
      parameter, "not allowed",
      fmt::format("{} cannot take the status {}", c.call.name(), model::name_in(c.call, parameter)),
      sets ? "pass CL_COMPLETE, or a negative number for an error"
           : "pass CL_COMPLETE, CL_RUNNING or CL_SUBMITTED");
}

bool is_unset(const Case& c, const Object& event) {
  return std::ranges::any_of(
      c.model.order().unfinished(kOpenCl, model::Role::kOther),
      [&](const model::Work& work) { return work.latest.is(event.created); });
}

Verdict set_twice(const Case& c) {
  const Object* event = event_being_set(c);
  if (event == nullptr || is_unset(c, *event) || !c.status_is({"CL_INVALID_OPERATION"}))
    return std::nullopt;
  return wrong("event", "already set",
               fmt::format("the status of {} had been set already", described(c, *event)),
               "make a new user event for each use");
}

Verdict waits_for_user_event(const Case& c) {
  // A program's own watchdog may have ended it.
  if (c.call.completes == model::Operation::Completes::kNothing ||
      (c.ending.is_own_doing() && !c.ending.gave_up()) || c.died_inside())
    return std::nullopt;
  const std::vector<model::Work> awaited = c.model.order().awaited_by(c.call);
  const auto gate = std::ranges::find_if(
      awaited, [](const model::Work& work) { return work.latest.has(Word::kUserEvent); });
  if (gate == awaited.end()) return std::nullopt;
  const bool is_running = c.ending.kind == read::Ending::Kind::kRunning;
  // Only a thread that makes calls, or a callback, could yet complete it.
  const bool is_alone = std::ranges::none_of(c.process().signatures(),
                                             [](const read::Signature& each) {
                                               return each.name == "clSetEventCallback";
                                             }) &&
                        c.process().threads().size() == 1;
  return Reason{
      .confidence = confirmed_if(!is_running && c.model.saw_everything()),
      .why = fmt::format(
          "it {}{} for the user event made by {}, which no clSetUserEventStatus {} completed{}",
          is_running ? "has waited" : "waited",
          c.ending.time_ns > c.call.start_ns ? " " + duration(c.ending.time_ns - c.call.start_ns)
                                             : "",
          c.describe(gate->latest), is_running ? "has" : "ever",
          gate->first_held ? "; that event holds up " + c.describe(*gate->first_held) : ""),
      .help =
          "call clSetUserEventStatus(event, CL_COMPLETE) before this wait, or from another thread, "
          "on every path",
      .is_always_a_fault = is_alone && !c.ending.is_own_doing()};
}

Reason never_flushed(const read::Call& command, const std::string& wait,
                     symbols::Symbolizer& symbols) {
  return {
      .confidence = Confidence::kLikely,
      .why = fmt::format("{}; but nothing has flushed that queue since {}, and a driver may "
                         "hold commands back until something does",
                         wait, describe(command, symbols)),
      .help = "call clFlush on that queue before waiting for its callback or polling its event"};
}

Verdict waits_for_unflushed_queue(const Case& c) {
  if (c.died_inside() || (c.ending.is_own_doing() && !c.ending.gave_up()) ||
      !c.model.saw_everything())
    return std::nullopt;
  const State& state = c.model.state<State>();
  const std::vector<model::Work> awaited = c.model.order().awaited_by(c.call);
  const auto gate = std::ranges::find_if(
      awaited, [](const model::Work& work) { return work.latest.has(Word::kUserEvent); });
  for (const auto& [queue, callback] : state.unflushed_callbacks()) {
    // The wait flushes its own queue.
    if (gate == awaited.end() || (c.call.queue && c.call.queue->handle == queue)) continue;
    Reason reason = never_flushed(
        *state.first_unflushed(queue),
        fmt::format("it waits for the user event made by {}, which flushes no queue. The callback "
                    "from {} could complete that event once its own command has run",
                    c.describe(gate->latest), c.describe(callback)),
        c.symbols);
    reason.is_always_a_fault = !c.ending.is_own_doing() && c.process().threads().size() == 1 &&
                               c.ending.time_ns > c.call.start_ns + kShortestWaitNs;
    return reason;
  }
  const Object* polled = c.call.found_unfinished ? given(c, "event") : nullptr;
  const read::Call* first = polled == nullptr
                                ? nullptr
                                : state.first_unflushed(polled->created["command_queue"].number());
  if (first == nullptr || polled->created.start_ns < first->start_ns ||
      c["param_value"].bytes_as_number() != CL_QUEUED)
    return std::nullopt;
  return never_flushed(
      *first,
      fmt::format("the command of {} is still CL_QUEUED, and to ask flushes nothing",
                  c.describe(polled->created)),
      c.symbols);
}

const RuleSet kRules(
    kOpenCl, Priority::kArguments,
    {
        {.id = "cl-profiling-not-enabled",
         .explanation =
             "Events only have times if their queue was made with CL_QUEUE_PROFILING_ENABLE.",
         .failed = queue_does_not_profile},
        {.id = "cl-profiling-user-event",
         .explanation = "A user event stands for no command, so it has no times.",
         .failed = user_event_has_no_times},
        {.id = "cl-profiling-not-kept",
         .explanation =
             "The queue profiles and the command is over, yet the driver has no time for "
             "it. Some do not time every kind of command.",
         .failed = driver_kept_no_times},
        {.id = "cl-profiling-unfinished",
         .explanation = "An event's times can only be read once its command is complete.",
         .failed = command_is_unfinished},
        {.id = "cl-event-not-user-event",
         .explanation = "The driver sets the status of a command's event; the program cannot.",
         .failed = not_a_user_event},
        {.id = "cl-event-status-invalid",
         .explanation = "A user event can only be set to CL_COMPLETE or an error, and a callback "
                        "can only wait for CL_SUBMITTED, CL_RUNNING or CL_COMPLETE.",
         .failed = status_is_invalid},
        {.id = "cl-user-event-set-twice",
         .explanation = "A user event's status can be set once.",
         .failed = set_twice},
        {.id = "cl-queue-never-flushed",
         .explanation = "A driver need not start a command until its queue is flushed. A blocking "
                        "call flushes its own queue, but a poll or a wait for a user event flushes "
                        "none, so the command, and its callback, may never run.",
         .never_returned = waits_for_unflushed_queue},
        {.id = "cl-user-event-never-completed",
         .explanation = "A command that waits for a user event does not start until the program "
                        "completes that event. Nor does anything after it in an in-order queue, so "
                        "a wait for any of them hangs.",
         .never_returned = waits_for_user_event},
    });

}  // namespace
}  // namespace gputrace::opencl
