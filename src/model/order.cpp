#include "model/in_flight.h"

#include <algorithm>

#include "model/activity.h"
#include "model/decode.h"
#include "model/launch.h"

namespace gputrace::model {
namespace {

using read::Call;
using Role = read::Signature::Role;

constexpr size_t kMostSites = 4096;
constexpr uint64_t kLegacyStream = 1;
constexpr uint64_t kPerThreadStream = 2;
constexpr uint64_t kNonBlocking = 1;
constexpr uint64_t kOutOfOrderQueue = 1;
constexpr uint64_t kExecutionStatus = 0x11D3;
constexpr int32_t kFailedEvent = -14;

// "cudaStreamQuery" and "cuStreamQuery" are both "StreamQuery".
std::string_view verb_of(const Call& call) {
  const std::string_view name = call.name();
  return call.signature->api == "cudart" && name.starts_with("cuda") ? name.substr(4)
         : call.signature->api == "cuda" && name.starts_with("cu")   ? name.substr(2)
                                                                     : "";
}

// Copies in other directions may return before the stream is idle.
bool copies_to_host_and_waits(std::string_view verb, const Call& call, const Objects& objects) {
  if (verb == "MemcpyDtoH" || verb == "MemcpyFromSymbol")
    return name_in(call, "kind") != "cudaMemcpyDeviceToDevice";
  if (verb != "Memcpy" && verb != "Memcpy2D") return false;
  const std::string kind = name_in(call, "kind");
  const Object* source = objects.memory_at(call["src"].number());
  return kind == "cudaMemcpyDeviceToHost" ||
         (kind == "cudaMemcpyDefault" && source != nullptr && !source->is_host_memory() &&
          objects.memory_at(call["dst"].number()) == nullptr);
}

bool runs_in_order(const Object* queue) {
  if (queue == nullptr) return false;
  const read::Value properties = queue->created["properties"];
  if (properties.is_integer()) return (properties.number() & kOutOfOrderQueue) == 0;
  constexpr uint64_t kQueueProperties = 0x1093;
  const std::vector<uint64_t> pairs = properties.numbers();
  for (size_t index = 0; index + 1 < pairs.size(); index += 2) {
    if (pairs[index] == kQueueProperties) return (pairs[index + 1] & kOutOfOrderQueue) == 0;
  }
  return true;
}

}  // namespace

// A device's ordinal stands for its primary context.
uint64_t InFlight::context_of(uint32_t thread) const {
  const auto found = context_stacks_.find(thread);
  return found == context_stacks_.end() || found->second.empty() ? 0 : found->second.back();
}

InFlight::Queue InFlight::queue_of(const Call& call) const {
  const read::Signature& signature = *call.signature;
  if (signature.is_opencl()) return {true, 0, call.input(0).number()};
  uint64_t stream = stream_of(call);
  if (const auto bound = library_streams_.find(call.input(0).number());
      stream == 0 && verb_of(call).empty() && bound != library_streams_.end()) {
    stream = bound->second;
  }
  const std::string& symbol = signature.declaration.symbol;
  if (stream == kPerThreadStream ||
      (stream == 0 && (symbol.ends_with("_ptsz") || symbol.ends_with("_ptds")))) {
    stream = kPerThreadStream + call.thread;
  }
  return {false, context_of(call.thread), stream == kLegacyStream ? 0 : stream};
}

void InFlight::add_launch(const Call& call) {
  const read::Value kernel = call.at(call.signature->kernel_parameter);
  const Site site{call.signature->index, call.stack_id,
                  kernel.is_integer() ? kernel.number() : kernel.item(0).number()};
  std::map<Site, Unfinished>& sites = queues_[queue_of(call)];
  if (sites.size() == kMostSites && !sites.contains(site)) sites.erase(sites.begin());
  Unfinished& unfinished = sites[site];
  unfinished.latest = call;
  ++unfinished.count;
}

void InFlight::follow_launch(const Call& call, const Objects& objects) {
  const bool is_opencl = call.signature->is_opencl();
  // It is recorded into a graph, not run.
  if (!is_opencl && !captures_.empty() && captures_.contains(queue_of(call).stream)) return;
  if (!launches_block_) launches_block_ = launches_block(*call.process);
  const read::Value waited = call.notes()["sync_status"];
  if (waited.number() != 0) {
    if (!failed_work_) failed_work_ = {call, waited.signed_number()};
    // Another thread's kernel may have been the one. This thread's later ones cannot have been.
    if (threads_that_saw_the_fault_.insert(call.thread).second) add_launch(call);
  } else if (waited && is_opencl) {
    finish_command(call, objects);
  } else if (waited) {
    finish_context(context_of(call.thread), call.end_ns);
  } else if (is_opencl || !*launches_block_) {
    add_launch(call);
  }
}

// A launch counts only if it had returned by then: before that it may not have been queued.
void InFlight::finish(Mark mark) {
  for (std::vector<Mark> marks = {mark}; !marks.empty();) {
    mark = marks.back();
    marks.pop_back();
    if (const auto found = queues_.find(mark.queue); found != queues_.end()) {
      std::erase_if(found->second,
                    [&](const auto& entry) { return entry.second.latest.end_ns <= mark.time_ns; });
      if (found->second.empty()) queues_.erase(found);
    }
    const auto awaited = awaited_.find(mark.queue);
    if (awaited == awaited_.end()) continue;
    std::erase_if(awaited->second, [&](const auto& entry) {
      const auto [told_ns, until_ns] = entry.second;
      if (told_ns <= mark.time_ns) marks.push_back({entry.first, until_ns});
      return told_ns <= mark.time_ns;
    });
  }
}

void InFlight::finish_context(uint64_t context, uint64_t until_ns) {
  std::vector<Queue> covered;
  for (const auto& [queue, sites] : queues_) {
    if (!queue.opencl && queue.context == context) covered.push_back(queue);
  }
  for (const Queue& queue : covered) finish({queue, until_ns});
}

// The legacy stream waits for every stream that was not made non-blocking.
void InFlight::finish_stream(const Call& wait, const Objects& objects) {
  const Queue own = queue_of(wait);
  std::vector<Queue> covered = {own};
  for (auto entry = queues_.begin(); own.stream == 0 && entry != queues_.end(); ++entry) {
    const Queue& queue = entry->first;
    const Object* stream = objects.find("cudaStream_t", queue.stream);
    if (stream == nullptr) stream = objects.find("CUstream", queue.stream);
    if (stream != nullptr && !queue.opencl && queue.context == own.context &&
        ((stream->created["flags"].number() | stream->created["Flags"].number()) & kNonBlocking) ==
            0)
      covered.push_back(queue);
  }
  for (const Queue& queue : covered) finish({queue, wait.start_ns});
}

void InFlight::finish_command(const Call& command, const Objects& objects) {
  if (runs_in_order(objects.named_by(command, 0)))
    return finish({queue_of(command), command.end_ns});
  // Out of order, it speaks only for itself.
  if (const auto found = queues_.find(queue_of(command)); found != queues_.end()) {
    std::erase_if(found->second, [&](const auto& entry) {
      return entry.second.count == 1 && entry.second.latest.is(command);
    });
  }
}

void InFlight::follow_opencl(const Call& call, const Objects& objects) {
  const Role role = call.signature->role;
  if (role == Role::kAsks && call.name() == "clGetEventInfo" &&
      call["param_name"].number() == kExecutionStatus) {
    const read::Value answer = call["param_value"];
    const auto status = static_cast<int32_t>(
        answer.bytes_as_number().value_or(answer.is_integer() ? answer.number() : 1));
    const Object* event = objects.named_by(call, 0);
    if (event != nullptr && status == 0) finish_command(event->created, objects);
    if (event != nullptr && status < 0 && !failed_work_) failed_work_ = {event->created, status};
  }
  if (role == Role::kOther && call.name() == "clSetUserEventStatus" &&
      call["execution_status"].signed_number() < 0)
    cancellation_ = call;
  if (queues_.empty() || (role != Role::kWaits && role != Role::kCopies)) return;
  if (call.name() == "clFinish") return finish({queue_of(call), call.start_ns});
  if (call["blocking_read"].number() != 0 || call["blocking_map"].number() != 0)
    return finish_command(call, objects);
  if (call.name() != "clWaitForEvents") return;
  for (const uint64_t handle : call["event_list"].numbers()) {
    if (const Object* event = objects.find("cl_event", handle))
      finish_command(event->created, objects);
  }
}

void InFlight::follow_cuda_order(std::string_view verb, const Call& call) {
  if (verb.starts_with("EventRecord")) {
    cuda_events_[call.at(0).number()] = {queue_of(call), call.start_ns};
  } else if (verb == "EventDestroy") {
    cuda_events_.erase(call.at(0).number());
  } else if (verb == "EventSynchronize" || verb == "EventQuery") {
    if (const auto event = cuda_events_.find(call.at(0).number()); event != cuda_events_.end())
      finish(event->second);
  } else if (verb == "StreamWaitEvent") {
    const auto event = cuda_events_.find(call.at(1).number());
    if (event == cuda_events_.end()) return;
    const auto& [source, recorded_ns] = event->second;
    // Waiting for a captured event is how another stream joins a capture.
    if (const auto capture = captures_.find(source.stream); capture != captures_.end()) {
      captures_[queue_of(call).stream] = capture->second;
    } else if (queues_.contains(source) || awaited_.contains(source)) {
      awaited_[queue_of(call)][source] = {call.end_ns, recorded_ns};
    }
  } else if (verb == "StreamDestroy") {
    awaited_.erase(queue_of(call));
  } else if (verb.starts_with("StreamBegin")) {
    captures_[queue_of(call).stream] = queue_of(call).stream;
  }
}

void InFlight::follow_cuda(const Call& call, const Objects& objects) {
  const std::string_view verb = verb_of(call);
  if (verb.empty()) {
    if (call.name().ends_with("SetStream"))
      library_streams_[call.at(0).number()] = call.input(1).number();
  } else if (verb == "SetDevice" || verb == "CtxSetCurrent") {
    context_stacks_[call.thread] = {call.at(0).number()};
  } else if (verb == "CtxCreate" || verb == "CtxPushCurrent") {
    context_stacks_[call.thread].push_back(call.at(0).number());
  } else if (verb == "CtxPopCurrent" && !context_stacks_[call.thread].empty()) {
    context_stacks_[call.thread].pop_back();
  } else if (verb == "DeviceSynchronize" || verb == "ThreadSynchronize" ||
             verb == "CtxSynchronize") {
    const uint64_t named = call.at(0).number();
    finish_context(named != 0 ? named : context_of(call.thread), call.start_ns);
  } else if (verb == "StreamSynchronize" || verb == "StreamQuery" ||
             copies_to_host_and_waits(verb, call, objects)) {
    finish_stream(call, objects);
  } else if (verb.starts_with("Event") || verb.starts_with("Stream")) {
    follow_cuda_order(verb, call);
  }
}

void InFlight::apply(const Call& call, const Objects& objects) {
  if (call.depth != 0) return;
  // Under --sync, a kernel that kills the process does so before its launch has returned.
  if (call.signature->role == Role::kLaunches && !call.failed())
    return follow_launch(call, objects);
  if (failed_work_ && call.failed() &&
      call.signature->is_opencl() == failed_work_->call.signature->is_opencl())
    fault_was_reported_ =
        fault_was_reported_ || !call.signature->is_opencl() || call.status == kFailedEvent;
  // A capture that was spoilt ends too.
  if (!captures_.empty() && verb_of(call).starts_with("StreamEndCapture"))
    std::erase_if(captures_, [origin = queue_of(call).stream](const auto& entry) {
      return entry.second == origin;
    });
  if (!call.succeeded()) return;
  call.signature->is_opencl() ? follow_opencl(call, objects) : follow_cuda(call, objects);
}

// For each queue, the time up to which its launches have ended. A stream runs in order, so a record
// speaks for all that came before; for its own call, only if that launched a single kernel.
std::map<InFlight::Queue, uint64_t> InFlight::seen_to_finish() const {
  std::map<std::pair<uint32_t, uint64_t>, Mark> proofs;
  const read::Process* process = nullptr;
  for (const auto& [queue, sites] : queues_) {
    for (const auto& [site, unfinished] : sites) {
      const Call& launch = unfinished.latest;
      process = launch.process;
      proofs[{launch.thread, launch.number}] = {
          queue, launch.signature->kernel_parameter < 0 ? launch.start_ns : launch.end_ns};
    }
  }
  std::map<Queue, uint64_t> finished;
  if (process == nullptr) return finished;
  for_each_activity(*process, [&](const Activity& activity) {
    const auto proof = proofs.find({activity.thread, activity.outermost_call});
    if (proof == proofs.end()) return;
    uint64_t& until_ns = finished[proof->second.queue];
    until_ns = std::max(until_ns, proof->second.time_ns);
  });
  return finished;
}

std::vector<Unfinished> InFlight::suspects(bool opencl, uint32_t observer) const {
  std::vector<Unfinished> here;
  std::vector<Unfinished> elsewhere;
  std::vector<Unfinished> cleared;
  std::map<Queue, uint64_t> finished = opencl ? std::map<Queue, uint64_t>() : seen_to_finish();
  for (const auto& [queue, sites] : queues_) {
    if (queue.opencl != opencl) continue;
    for (const auto& [site, unfinished] : sites) {
      const bool is_here = opencl || queue.context == context_of(observer);
      const bool has_finished =
          unfinished.latest.succeeded() && unfinished.latest.end_ns <= finished[queue];
      if (is_here || !has_finished)
        (!is_here ? elsewhere : has_finished ? cleared : here).push_back(unfinished);
    }
  }
  // Nothing promises that a kernel which faulted gets no record.
  if (here.empty()) here = std::move(cleared);
  // The runtime and the driver name one context differently, so an empty list may only mean that.
  if (here.empty()) here = std::move(elsewhere);
  std::ranges::sort(here, {},
                    [](const Unfinished& unfinished) { return unfinished.latest.start_ns; });
  return here;
}

bool launches_block(const read::Process& process) {
  return std::ranges::any_of(process.facts("variable"), [](const read::Value& variable) {
    return variable["name"].text() == "CUDA_LAUNCH_BLOCKING" && variable["value"].text() == "1";
  });
}

}  // namespace gputrace::model
