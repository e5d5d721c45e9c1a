// Which calls start a watch on host memory, look at it, and end it. Only the plainest waits are
// followed here; the viewer knows the rest.
#include "preload/deep/host_ends.h"
#include "preload/hooks/opencl_query.h"
#include "preload/loader/function_lookup.h"
#include "record/id_table.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;

// Where an event was last signalled. A torn or lost entry only ends a watch early or late.
struct Signal {
  std::atomic<uintptr_t> event{0};
  std::atomic<uint64_t> lane{0};
  std::atomic<uint64_t> ticks{0};
};

constinit std::array<Signal, 1024> signals{};

bool has(std::string_view symbol, std::string_view part) {
  return symbol.find(part) != std::string_view::npos;
}

Signal& signal_of(Word event) { return signals[(mix(1, event) >> 32U) % signals.size()]; }

void note_signal(Word event, uint64_t lane, const Call& call) {
  Signal& signal = signal_of(event);
  signal.event = static_cast<uintptr_t>(event);
  signal.lane = lane;
  signal.ticks = call.start_ticks;
}

void end_lane(uint64_t lane, uint64_t until_ticks) {
  end_watches(until_ticks, [&](const HostCopy& copy) { return copy.lane == lane; });
}

void end_until(Word event) {
  if (const Signal& signal = signal_of(event); signal.event == event)
    end_lane(signal.lane, signal.ticks);
}

// In an out-of-order queue each command has a lane of its own, which says what queue it is in.
constexpr unsigned kQueueBits = 48;
uint64_t queue_in(uint64_t lane) { return lane & ((uint64_t{1} << kQueueBits) - 1); }

uint64_t opencl_lane(const Invocation& invocation) {
  constexpr uint32_t kQueueProperties = 0x1093;
  constexpr uint64_t kOutOfOrder = 1;
  const opencl::Handle queue = opencl::argument(invocation.call, 0);
  const uint64_t properties =
      opencl::Query(invocation.binding->module, "clGetCommandQueueInfo", queue)
          .value<uint64_t>(kQueueProperties)
          .value_or(0);
  return queue_in(queue) |
         ((properties & kOutOfOrder) == 0 ? 0 : invocation.call.number << kQueueBits);
}

void follow_opencl_command(const Invocation& invocation) {
  const Call& call = invocation.call;
  const Parameters parameters(call);
  const auto blocking = std::ranges::find_if(
      parameters.all(), [](const auto& each) { return each.name.starts_with("blocking"); });
  const bool may_block = blocking != parameters.all().end();
  if (!may_block && !is_watching()) return;
  const uint64_t lane = opencl_lane(invocation);
  if (may_block && static_cast<uint32_t>(blocking->value) != 0)
    return end_lane(lane, call.start_ticks);
  for (const bool is_source : {true, false}) {
    std::optional copy =
        may_block ? opencl_host_end(invocation, parameters, is_source) : std::nullopt;
    if (copy) copy->lane = lane, watch(call, *copy);
  }
  const Parameters::Parameter* event = parameters.find("event");
  if (event != nullptr && event->value != 0 && event->type.starts_with("out"))
    note_signal(load<uintptr_t>(static_cast<uintptr_t>(event->value)), lane, call);
}

void follow_opencl(const Invocation& invocation) {
  constexpr uint32_t kExecutionStatus = 0x11D3;
  const Call& call = invocation.call;
  const std::string_view symbol = symbol_of(*call.function);
  const auto argument = [&](size_t index) { return opencl::argument(call, index); };
  if (symbol.starts_with("clEnqueue")) return follow_opencl_command(invocation);
  if (symbol.starts_with("clSetKernel") && (has(symbol, "Pointer") || has(symbol, "ExecInfo")))
    kernels_have_pointers = true;
  if (!is_watching()) return;
  if (symbol == "clFinish") {
    end_watches(call.start_ticks,
                [&](const HostCopy& copy) { return queue_in(copy.lane) == queue_in(argument(0)); });
  } else if (symbol == "clWaitForEvents") {
    for (const uintptr_t event :
         std::span(as_pointer<uintptr_t>(argument(1)), static_cast<uint32_t>(argument(0))))
      end_until(event);
  } else if (symbol == "clGetEventProfilingInfo" || symbol == "clSetEventCallback" ||
             (symbol == "clGetEventInfo" &&
              static_cast<uint32_t>(argument(1)) == kExecutionStatus && argument(3) != 0 &&
              load<int32_t>(argument(3)) <= 0)) {
    end_until(argument(0));
  }
}

void follow_cuda(const Call& call) {
  const FunctionInfo& function = *call.function;
  const std::string_view symbol = symbol_of(function);
  const bool has_stream = function.queue != kNoParameter;
  const uint64_t lane = has_stream ? call.arguments[function.queue] : 0;
  if (follow_pinning(call) && function.effect == Effect::kCreates) return;
  if (function.copies) {
    const Parameters parameters(call);
    constexpr int64_t kDeviceToHost = 2;
    if (std::optional copy = has_stream ? cuda_host_end(call, parameters) : std::nullopt) {
      copy->lane = lane;
      watch(call, *copy);
    } else if (!has_stream && (has(symbol, "toH") || parameters.number("kind") == kDeviceToHost)) {
      end_lane(lane, call.start_ticks);
    }
  } else if (has(symbol, "EventRecord") && has_stream) {
    note_signal(call.arguments[0], lane, call);
  } else if (has(symbol, "EventSynchronize") || has(symbol, "EventQuery")) {
    end_until(call.arguments[0]);
  } else if (has_stream && (function.waits || has(symbol, "StreamQuery") ||
                            has(symbol, "HostFunc") || has(symbol, "AddCallback"))) {
    end_lane(lane, call.start_ticks);
  } else if (function.waits || has(symbol, "HostUnregister") ||
             (has(symbol, "Free") && !has_stream && call.arguments[0] != 0)) {
    end_watches(call.start_ticks, [](const HostCopy& copy) { return copy.is_cuda; });
  }
}

// Whether the call itself says that it blocks.
bool blocks(const FunctionInfo& function, const Word* arguments) {
  if (!function.copies) return function.waits;
  if (library_of(function) != "opencl") return function.queue == kNoParameter;
  const std::string_view line = line_of(function);
  const size_t at = line.find(" blocking");
  return at != std::string_view::npos &&
         static_cast<uint32_t>(arguments[std::ranges::count(first(line, at), ':')]) != 0;
}

}  // namespace

void before_call(const FunctionInfo& function, const Word* arguments) {
  const uint32_t epoch = trace_epoch();
  if (!is_watching() || epoch == 0 || !function.recorded) return;
  const std::string_view symbol = symbol_of(function);
  const bool is_last_chance = blocks(function, arguments) || has(symbol, "UserEventStatus") ||
                              has(symbol, "Free") || has(symbol, "Unregister");
  // No other call can tell the program that a copy has finished, or let a kernel run.
  const bool is_in_order = function.launches || function.copies || function.queue != kNoParameter ||
                           (has(symbol, "Event") && function.effect == Effect::kNone);
  const ThreadLog* log = is_last_chance || is_in_order ? thread_log(epoch) : nullptr;
  if (log != nullptr && log->depth == 0)
    look_at_watches(*log, log->next_call, is_last_chance ? Look::kLastChance : Look::kInPassing);
}

void after_call(const Invocation& invocation, Word result) {
  const Call& call = invocation.call;
  if (call.log == nullptr || call.log != own_log || call.epoch != trace_epoch() || call.depth != 0)
    return;
  const StatusFrom status_from = call.function->status_from;
  if (status_from == StatusFrom::kResult ? static_cast<int32_t>(result) != 0 : result == 0) return;
  const bool is_opencl = library_of(*call.function) == "opencl";
  // What the kernel wrote is then not taken for the program's doing, nor hides it.
  if (call.function->launches && (!is_opencl || kernels_have_pointers))
    look_at_watches(*call.log, call.number, Look::kInPassing);
  is_opencl ? follow_opencl(invocation) : follow_cuda(call);
}

void forget_host_copies() {
  forget_watches();
  forget_pinned_holder();
}

}  // namespace gputrace::preload::deep
