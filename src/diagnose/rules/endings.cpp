// Trouble with no failing call: a death or a hang inside one, or a kill from outside.

#include <csignal>

#include "diagnose/awaited_work.h"
#include "format/gpu_libraries.h"
#include "installation/cpu_devices.h"

namespace gputrace::diagnose {
namespace {

using Kind = read::Ending::Kind;
using Role = model::Role;

std::string arguments_of(const Case& c) {
  return c.call.signature->result_index() == 0 ? "" : ". The call had " + c.arguments();
}

std::string wild_pointer_in(const Case& c) {
  for (size_t position = 0; position < c.call.signature->result_index(); ++position) {
    const read::Value value = c.call.input(position);
    if (value.kind == read::Value::Kind::kUnreadable) {
      return fmt::format("; its {} is {:#x}, which is not readable memory",
                         c.call.signature->declaration.parameters[position].name, value.bits);
    }
  }
  return {};
}

// The only pointer that the call was given at which, or just past which, the process faulted.
const api::Parameter* pointer_that_faulted(const Case& c) {
  constexpr uint64_t kPageBytes = 4096;
  const read::Value address = c.ending.details["address"];
  if (!address || (c.ending.signal != SIGSEGV && c.ending.signal != SIGBUS)) return nullptr;
  std::vector<const api::Parameter*> near;
  for (size_t position = 0; position < c.call.signature->result_index(); ++position) {
    const api::Parameter& parameter = c.call.signature->declaration.parameters[position];
    if ((parameter.type == "ptr" || parameter.direction == api::Direction::kOut) &&
        address.number() - c.call.input(position).bits < kPageBytes)
      near.push_back(&parameter);
  }
  return near.size() == 1 ? near.front() : nullptr;
}

Verdict died_inside_call(const Case& c) {
  if (!c.died_inside()) return std::nullopt;
  const std::string module = module_that_ended(c.ending, c.symbols);
  // A callback may end the program on purpose; a library has no business to.
  if (!c.ending.is_bad() && !format::is_gpu_library(module)) return std::nullopt;
  std::string how = "died of " + read::signal_name(c.ending.signal);
  if (c.ending.kind == Kind::kExit) how = fmt::format("exited with status {}", c.ending.status);
  if (c.ending.kind == Kind::kAssertion)
    how = fmt::format("failed the assertion {}", in_quotes(c.ending.details["text"].text()));
  const std::string wild = wild_pointer_in(c);
  const bool chose_to = c.ending.kind == Kind::kExit || c.ending.signal == SIGABRT;
  std::string help = "check that each host pointer has as many bytes behind it as the call is told";
  if (!c.model.knows_every_handle()) help += ", and that each handle is live";
  if (chose_to)
    help =
        c.ending.kind == Kind::kAssertion
            ? "hold these arguments against the assertion and the device's limits"
            : "read what the library last wrote to stderr, and check these arguments against the "
              "device's limits";
  if (!wild.empty()) help = "pass a pointer to memory that is still there";
  const api::Parameter* pointer = wild.empty() ? pointer_that_faulted(c) : nullptr;
  if (pointer != nullptr)
    help = fmt::format(
        "check {} first, as the address that faulted is where it points: it must lead to host "
        "memory that is large enough",
        pointer->name);
  return Reason{.confidence = confirmed_if(!wild.empty()),
                .why = fmt::format("the process {} inside this call{}{}", how,
                                   module.empty() ? "" : ", in " + module,
                                   wild.empty() ? arguments_of(c) : wild),
                .help = help,
                .marked = pointer == nullptr ? api::Key() : api::Key(pointer->name),
                .label = "faulted here"};
}

Verdict stuck_in_call(const Case& c) {
  const std::string waited = c.ending.time_ns > c.call.start_ns
                                 ? " for " + duration(c.ending.time_ns - c.call.start_ns)
                                 : "";
  // On this thread, an ending of its own making is no hang.
  if (c.died_inside()) return std::nullopt;
  const bool is_running = c.ending.kind == Kind::kRunning;
  Reason reason{.confidence = Confidence::kLikely,
                .why = fmt::format("the process {} been {}{}{}", is_running ? "has" : "had",
                                   c.call.found_unfinished ? "asking this" : "inside this call",
                                   waited, is_running ? "" : " when it was stopped"),
                .help =
                    "if it hung, see what the other threads were doing, and whether the "
                    "kernel's log reports a GPU hang or reset"};
  if (add_awaited_work(c, reason)) return reason;
  reason.why += arguments_of(c);
  if (c.call.signature->role == Role::kBuilds)
    reason.help =
        "a compiler can take minutes over a large or heavily unrolled kernel: wait, or build with "
        "less optimisation";
  return reason;
}

// The device memory that comes out of the host's, as on a CPU device or a Jetson.
uint64_t shared_bytes_held(const model::Model& model) {
  if (model.process().fact("system")["l4t"] ||
      model.process().fact("cuda_device")["integrated"].number() != 0)
    return model.objects().held_bytes();
  return model::has_only_cpu_devices(model.process())
             ? model.objects().held_bytes(api::Family::kOpencl, 0)
             : 0;
}

Verdict killed_for_memory(const model::Model& model, const read::Ending& ending) {
  const bool left_no_record =
      ending.kind == Kind::kUnknown && !ending.replaced_by_exec && !model.process().is_incomplete();
  if (ending.signal != SIGKILL && !left_no_record) return std::nullopt;
  const read::Value system = model.process().fact("system");
  const read::Value kills = ending.details["oom_kills"];
  const uint64_t total = system["memory_bytes"].number();
  const uint64_t limit = system["memory_limit_bytes"].number();
  const uint64_t available = system["available_bytes"].number();
  const uint64_t room = limit != 0 ? std::min(limit, available) : available;
  const uint64_t held = shared_bytes_held(model);
  const uint64_t peak = ending.details["peak_bytes"].number();
  const bool was_low =
      room != 0 && (std::max(held, peak) > room / 10 * 9 || available < total / 50);
  // A daemon such as earlyoom kills without the kernel counting it.
  if (kills.number() == 0 && !was_low) return std::nullopt;
  std::string why = fmt::format(
      "the process {}, {}", left_no_record ? "vanished without a record" : "was killed by SIGKILL",
      kills.number() != 0 ? "and the system killed a process for lack of memory during the run"
                          : "probably for lack of host memory");
  if (total != 0)
    why += fmt::format("; at its first GPU call the host had {} available of {}",
                       exact_bytes(available), exact_bytes(total));
  if (limit != 0) why += "; its control group is limited to " + exact_bytes(limit);
  if (peak != 0) why += "; it grew to " + exact_bytes(peak);
  if (held != 0)
    why += fmt::format("; it held {} of device memory, which on this device is host memory",
                       exact_bytes(held));
  return Reason{
      .confidence = kills.number() != 0 && was_low ? Confidence::kConfirmed : Confidence::kLikely,
      .why = why,
      .help =
          "use a smaller model, batch or workspace, or add swap; dmesg shows whether the kernel "
          "killed it",
      .is_always_a_fault = true,
      .call_is_innocent = true};
}

const RuleSet kRules(
    api::Family::kNone, Priority::kLastResort,
    {
        {.id = "host-memory-exhausted",
         .explanation =
             "When the host runs out of memory, the system kills a process with SIGKILL, and no "
             "call fails. `gputrace run` sees the system's count of such kills and how large the "
             "program grew; a bare preload only has the memory that was available at the start, "
             "and the program's device allocations.",
         .never_returned = [](const Case& c) { return killed_for_memory(c.model, c.ending); },
         .ended = [](const Outcome& end) { return killed_for_memory(end.model, end.ending); }},
        {.id = "died-inside-call",
         .explanation = "The process crashed, aborted or exited while this thread was inside a GPU "
                        "library. Drivers seldom check pointers, so a dangling handle or a host "
                        "buffer that is too small crashes inside them.",
         .never_returned = died_inside_call},
        {.id = "stuck-in-call",
         .explanation = "The process was stopped, or is still running, inside a call. That is only "
                        "a hang once the call has lasted a minute, and ten times as long as it "
                        "ever did from there. Before that, a stop is an interruption.",
         .never_returned = stuck_in_call},
    });

}  // namespace
}  // namespace gputrace::diagnose
