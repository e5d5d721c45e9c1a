// Faults in which every CUDA call succeeds.

#include "diagnose/hazard_words.h"
#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using diagnose::hazard_rule;
using diagnose::HazardWords;
using model::Hazard;
using model::Queue;
using Kind = Hazard::Kind;
using enum HazardWords::Side;

bool is_per_thread(const Queue& queue) { return queue.handle >= Queue::own_to(UINT32_MAX); }

std::string noun_of(const Queue& queue) {
  if (queue.kind == Queue::Kind::kLegacy) {
    const std::optional<int> device = primary_device(queue.context);
    if (!device) return fmt::format("the default stream of context {:#x}", queue.context);
    return device == 0 ? "the default stream"
                       : fmt::format("the default stream of device {}", *device);
  }
  if (is_per_thread(queue))
    return fmt::format("the per-thread default stream of thread {}", ~queue.handle);
  return queue.kind == Queue::Kind::kInOrder ? "the non-blocking stream" : "the stream";
}

// The one that runs where it does for want of a stream, if the other has one.
std::optional<HazardWords::Side> unbound_side(const Hazard& race) {
  if (race.is_on_unbound_handle[kLater] && race.earlier.command->queue.handle != 0) return kLater;
  if (race.is_on_unbound_handle[kEarlier] && race.later.command->queue.handle != 0) return kEarlier;
  return std::nullopt;
}

bool looks_synchronous(const read::Call& call) {
  return call.signature->role == model::Role::kCopies && !call.signature->meaning.queue();
}

std::string_view rule_of(const Hazard& hazard) {
  switch (hazard.kind) {
    case Kind::kReuse:
      return "cuda-tensor-reused-in-use";
    case Kind::kFree:
      return "cuda-memory-freed-in-use";
    case Kind::kAllocation:
      return "cuda-memory-used-before-allocation";
    case Kind::kNeverWaitedFor:
    case Kind::kUpload:
      return "cuda-result-never-waited-for";
    case Kind::kNeverWritten:
      return "cuda-memory-never-written";
    case Kind::kIntegerForFloat:
      return "cuda-integer-passed-for-float";
    default:
      if (hazard.miss != Hazard::Miss::kNone) return "cuda-race-event-misplaced";
      if (hazard.is_within_graph) return "cuda-race-in-graph";
      if (unbound_side(hazard)) return "cuda-race-library-stream";
      return looks_synchronous(hazard.earlier.command->call) ? "cuda-race-after-synchronous-copy"
                                                             : "cuda-race-between-streams";
  }
}

bool uses(const read::Process& process, bool (*fits)(const read::Signature&)) {
  return std::ranges::any_of(process.signatures(), fits);
}

bool is_pytorch(const read::Process& process) {
  return uses(process, [](const read::Signature& each) { return each.has(Word::kInPool); });
}

// The program may have the runtime linked in, and only its driver calls be seen.
std::string_view prefix_for(const read::Process& process) {
  return uses(process,
              [](const read::Signature& each) {
                return is_runtime(each) || each.name == "cuGetExportTable";
              })
             ? "cuda"
             : "cu";
}

std::string how_to_order(const HazardWords& words) {
  const read::Process& process = words.outcome.process();
  if (is_pytorch(process))
    return fmt::format(
        "have the second stream wait for the first: call consumer.wait_stream(producer) before {}",
        words.doer(kLater));
  return fmt::format(
      "record an event on {1} after {2}, and call {0}StreamWaitEvent for it on {3} before {4}; or "
      "put both on one stream",
      prefix_for(process), words.queue(kEarlier), words.doer(kEarlier), words.queue(kLater),
      words.doer(kLater));
}

void advise_on_race(std::string_view rule, const HazardWords& words, Reason& reason) {
  const Hazard& race = words.hazard;
  const std::string_view prefix = prefix_for(words.outcome.process());
  const auto [least, most] =
      std::minmax(race.earlier.command->queue.kind, race.later.command->queue.kind);
  if (least == Queue::Kind::kInOrder && most == Queue::Kind::kLegacy)
    reason.why += ". A non-blocking stream and the default stream do not wait for each other";
  reason.help = how_to_order(words);
  if (rule == "cuda-race-event-misplaced") {
    const std::string wait = diagnose::describe(*race.related, words.outcome.symbols);
    const bool is_unrecorded = race.miss == Hazard::Miss::kNotYetSignalled;
    reason.why += fmt::format(
        ". {} does not, as {}", wait,
        is_unrecorded ? "it came before the event was recorded, and waits only for what has been"
                      : "the event was recorded before that work was queued");
    reason.help =
        fmt::format("queue the work first, then call {}EventRecord on its stream, and only then {}",
                    prefix, wait);
  } else if (rule == "cuda-race-in-graph") {
    reason.why += ". Both were captured into one graph, where they run side by side at each launch";
  } else if (const std::optional<HazardWords::Side> side = unbound_side(race)) {
    const std::string setter = words.call(*side).signature->api + "SetStream";
    reason.why +=
        fmt::format(". {} runs on the default stream because {} was never called for its handle",
                    words.call(*side).name(), setter);
    reason.help = fmt::format("call {}(handle, stream) with {} before {}", setter,
                              words.queue(*side == kLater ? kEarlier : kLater), words.doer(*side));
    reason.blames = words.call(*side);
    reason.other = words.call(*side == kLater ? kEarlier : kLater);
  } else if (rule == "cuda-race-after-synchronous-copy") {
    const read::Call& copy = words.call(kEarlier);
    reason.why += fmt::format(
        ". Despite its name, {} can return before the device has the data{}", copy.name(),
        copy.has(Word::kFills) ? "" : ", when it copies from pageable memory or within the device");
    reason.help = fmt::format("use {}Async on {}, or call {}StreamSynchronize(0) after {}",
                              copy.name(), words.queue(kLater), prefix, words.doer(kEarlier));
  } else {
    for (const HazardWords::Side each : {kLater, kEarlier}) {
      const read::Signature& signature = *words.call(each).signature;
      if (signature.meaning.queue() || signature.role != model::Role::kLaunches ||
          signature.kernel_parameter >= 0 || is_pytorch(words.outcome.process()))
        continue;
      reason.help += fmt::format(", with {}SetStream", signature.api);
      break;
    }
  }
}

void advise(std::string_view rule, const HazardWords& words, Reason& reason) {
  const Hazard& hazard = words.hazard;
  const std::string_view prefix = prefix_for(words.outcome.process());
  switch (hazard.kind) {
    case Kind::kRace:
      advise_on_race(rule, words, reason);
      break;
    case Kind::kReuse:
      reason.help = fmt::format(
          "call tensor.record_stream(stream) for each tensor that {} is given, with the stream "
          "that it runs on; or keep the tensor alive until that stream has been waited for. If it "
          "is the new tensor that was made under another stream than it is used on, call "
          "wait_stream before using it",
          words.doer(kEarlier));
      break;
    case Kind::kFree: {
      const HazardWords::Side user =
          hazard.later.use == model::Access::Use::kFrees ? kEarlier : kLater;
      reason.help = fmt::format(
          "free it with {} on {}, after {}; or have the stream that frees it wait for an event "
          "recorded there",
          prefix == "cu" ? "cuMemFreeAsync" : "cudaFreeAsync", words.queue(user), words.doer(user));
      break;
    }
    case Kind::kAllocation:
      reason.help = how_to_order(words);
      break;
    case Kind::kNeverWaitedFor:
      reason.help = is_pytorch(words.outcome.process())
                        ? "call torch.cuda.synchronize() before using the result, or leave out "
                          "non_blocking=True"
                        : fmt::format("call {}StreamSynchronize on {} before using the result",
                                      prefix, words.queue(kLater));
      break;
    default:
      break;
  }
  // NVIDIA's guide has said that an allocation waits for all streams, though its reference does
  // not.
  if (hazard.has_allocation_between && reason.confidence == diagnose::Confidence::kConfirmed &&
      !hazard.is_within_graph) {
    reason.confidence = diagnose::Confidence::kLikely;
    reason.why += ". Memory was allocated between them, for which some drivers wait";
  }
  if (hazard.is_pair() && hazard.earlier.command->is_made_to_block && !hazard.is_within_graph)
    reason.why += ". In this run CUDA_LAUNCH_BLOCKING kept them apart, and without it nothing does";
}

constexpr diagnose::HazardRules kHazards{kCuda, noun_of, rule_of, advise};

const RuleSet kRules(
    kCuda, Priority::kLastResort,
    {
        hazard_rule<kHazards, "cuda-race-between-streams">(
            "Work on two streams touches the same memory, one of them writes it, and no event or "
            "wait orders them. The result depends on timing, and CUDA_LAUNCH_BLOCKING often hides "
            "it. It is confirmed for copies and libraries' operands, and likely where one is a "
            "kernel, which may touch only a part of its memory."),
        hazard_rule<kHazards, "cuda-race-library-stream">(
            "A handle of cuBLAS, cuDNN or cuFFT works on the default stream until it is given "
            "another. That stream is not ordered with a non-blocking one, which uses the same "
            "memory."),
        hazard_rule<kHazards, "cuda-race-after-synchronous-copy">(
            "cudaMemset, and cudaMemcpy from pageable memory or within a device, can return before "
            "they have finished. Blocking streams wait for them, but a non-blocking stream does "
            "not."),
        hazard_rule<kHazards, "cuda-race-event-misplaced">(
            "cudaStreamWaitEvent waits for the event's latest record at the time of the call, and "
            "for nothing if there is none. This one was recorded too late or too early to order "
            "the two."),
        hazard_rule<kHazards, "cuda-race-in-graph">(
            "Work that is captured from two streams becomes two branches of the graph. Nothing "
            "joins these two, which touch the same memory, and one of which writes it."),
        hazard_rule<kHazards, "cuda-tensor-reused-in-use">(
            "PyTorch hands a freed tensor's memory out again at once, trusting the order of the "
            "stream that it was made on. Another stream was still using it, and record_stream had "
            "not been called."),
        hazard_rule<kHazards, "cuda-memory-freed-in-use">(
            "cudaFreeAsync frees memory in its own stream's order, and cudaFree does not wait for "
            "memory from cudaMallocAsync. Work on another stream that uses it was not ordered "
            "before the free."),
        hazard_rule<kHazards, "cuda-memory-used-before-allocation">(
            "Memory from cudaMallocAsync is the program's only once its stream has come that far. "
            "Another stream used it without waiting, when it may still have held an earlier "
            "allocation."),
        hazard_rule<kHazards, "cuda-result-never-waited-for">(
            "A copy to pinned memory, or a kernel that is given managed or pinned memory, returns "
            "before the data is there, and the program ended without waiting for it. The host's "
            "own reads are not seen, so it is a finding only if the program then gave up, and "
            "otherwise a lead."),
        hazard_rule<kHazards, "cuda-memory-never-written">(
            "New device memory holds whatever was there before, and this was read before anything "
            "wrote it. Benchmarks do that on purpose, so it is a finding only if the run then "
            "failed with no other cause."),
        hazard_rule<kHazards, "cuda-integer-passed-for-float">(
            "A launch through an array of pointers copies each argument's bytes. Those of a small "
            "integer are a float of nearly zero, or NaN. It is a finding only if the run then "
            "failed with no other cause, and otherwise a lead."),
    });

}  // namespace
}  // namespace gputrace::cuda
