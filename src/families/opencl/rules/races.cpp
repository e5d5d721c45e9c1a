// Faults in which every OpenCL call succeeds.

#include "diagnose/hazard_words.h"
#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

using diagnose::hazard_rule;
using diagnose::HazardWords;
using model::Hazard;
using Kind = Hazard::Kind;
using enum HazardWords::Side;

std::string noun_of(const model::Queue& queue) {
  return queue.kind == model::Queue::Kind::kOutOfOrder ? "the out-of-order queue" : "the queue";
}

std::string_view rule_of(const Hazard& hazard) {
  switch (hazard.kind) {
    case Kind::kFree:
      return "cl-svm-freed-in-use";
    case Kind::kStillMapped:
      return "cl-launch-on-mapped-buffer";
    case Kind::kNeverWaitedFor:
    case Kind::kUpload:
      return "cl-result-never-waited-for";
    case Kind::kNeverWritten:
      return "cl-buffer-never-written";
    case Kind::kIntegerForFloat:
      return "cl-integer-passed-for-float";
    default:
      return hazard.earlier.command->queue.handle == hazard.later.command->queue.handle
                 ? "cl-race-in-out-of-order-queue"
                 : "cl-race-between-queues";
  }
}

std::string help_with_race(const HazardWords& words, bool is_python) {
  const bool is_one_queue =
      words.hazard.earlier.command->queue.handle == words.hazard.later.command->queue.handle;
  const char* otherwise =
      is_one_queue
          ? "put clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL) between them"
          : "call clFinish on the first one's queue between them, or give both the same queue";
  return fmt::format("take the event of {} and put it in the wait list of {}{}; or {}",
                     words.doer(kEarlier), words.doer(kLater),
                     is_python ? " (wait_for=[event])" : "", otherwise);
}

void advise(std::string_view /*rule*/, const HazardWords& words, Reason& reason) {
  const bool is_python = static_cast<bool>(words.outcome.process().fact("python"));
  switch (words.hazard.kind) {
    case Kind::kRace:
      reason.help = help_with_race(words, is_python);
      break;
    case Kind::kFree:
      reason.help = fmt::format(
          "call clFinish on {} before freeing it, or free it there with clEnqueueSVMFree",
          words.queue(kEarlier));
      break;
    case Kind::kStillMapped:
      reason.help = fmt::format("call {} before the launch, and map it again afterwards",
                                words.hazard.buffer && words.call(kEarlier)["svm_ptr"]
                                    ? "clEnqueueSVMUnmap"
                                    : "clEnqueueUnmapMemObject");
      break;
    case Kind::kNeverWaitedFor:
      reason.help = fmt::format(
          "{}call clFinish on its queue, or clWaitForEvents on its event, before using the result",
          words.call(kLater).has(Word::kBlocks) ? "make that call a blocking one (CL_TRUE), or "
                                                : "");
      break;
    case Kind::kIntegerForFloat:
      if (is_python)
        reason.help =
            fmt::format("pass it as a numpy.float{}", 8 * words.hazard.later.element_bytes);
      break;
    default:
      break;
  }
}

constexpr diagnose::HazardRules kHazards{kOpenCl, noun_of, rule_of, advise};

const RuleSet kRules(
    kOpenCl, Priority::kLastResort,
    {
        hazard_rule<kHazards, "cl-race-between-queues">(
            "Two commands on different queues touch the same memory, one of them writes it, and no "
            "event or wait orders them. Queues run independently, so the result depends on timing. "
            "It is confirmed for two copies, and likely where one is a kernel, which may touch "
            "only a part of its buffer."),
        hazard_rule<kHazards, "cl-race-in-out-of-order-queue">(
            "An out-of-order queue orders its commands only by their wait lists and its barriers. "
            "Neither orders these two, which touch the same memory, and one of which writes it."),
        hazard_rule<kHazards, "cl-svm-freed-in-use">(
            "Unlike the release of a buffer, clSVMFree does not wait for the commands that use the "
            "memory. One of them had not been waited for."),
        hazard_rule<kHazards, "cl-launch-on-mapped-buffer">(
            "While a buffer is mapped for writing, a kernel may not use it. That often works on a "
            "device that shares the host's memory, and gives stale data on one that does not."),
        hazard_rule<kHazards, "cl-result-never-waited-for">(
            "A read or a map that is not blocking returns before the data is there, and the "
            "program ended without waiting for it. The host's own reads are not seen, so it is a "
            "finding only if the program then gave up, and otherwise a lead."),
        hazard_rule<kHazards, "cl-buffer-never-written">(
            "A new buffer holds whatever was in that memory before, and this one was read before "
            "anything wrote it. Benchmarks do that on purpose, so it is a finding only if the run "
            "then failed with no other cause."),
        hazard_rule<kHazards, "cl-integer-passed-for-float">(
            "clSetKernelArg copies bytes and checks only their number. The bytes of a small "
            "integer are a float of nearly zero, or NaN. It is a finding only if the run then "
            "failed with no other cause, and otherwise a lead."),
    });

}  // namespace
}  // namespace gputrace::opencl
