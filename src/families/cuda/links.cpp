// The ways in which one CUDA failure brings on another.

#include "diagnose/causes.h"
#include "diagnose/failure_kinds.h"
#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using model::Operation;

Incident* earliest_where(const Case& c, Incidents& incidents,
                         const std::function<bool(const Incident&)>& fits) {
  const auto found = std::ranges::find_if(incidents, [&](const Incident& incident) {
    return incident.latest().family() == kCuda && !incident.first.call.is(c.call) && fits(incident);
  });
  return found == incidents.end() || !c.call.failed() ? nullptr : &*found;
}

Link earlier_fault(const Case& c, Incidents& earlier) {
  return {earliest_where(c, earlier,
                         [](const Incident& each) { return each.latest().fault != nullptr; }),
          "after a kernel's fault, all work in the context fails"};
}

Link failed_start(const Case& c, Incidents& earlier) {
  if (!c.call.status_has({Word::kNoStart})) return {};
  const bool lacks_init = c.status_is({"CUDA_ERROR_NOT_INITIALIZED"});
  return {earliest_where(c, earlier,
                         [&](const Incident& each) {
                           const Operation& failure = each.latest();
                           return (failure.status_name() == c.call.status_name() &&
                                   loses_work(failure)) ||
                                  (lacks_init && failure.is_any({"cuInit"}));
                         }),
          "CUDA had still not started"};
}

// A kernel that faulted on the pointer of an allocation that had failed.
Link maker_of_kernels_null(const Case& c, Incidents& earlier) {
  Incident* allocation =
      c.call.fault == nullptr ? nullptr : latest_where(earlier, c.call, [](const Incident& each) {
        return each.recovery != Recovery::kProved && would_make(each.latest(), nullptr);
      });
  if (allocation == nullptr) return {};
  const model::Suspects suspects = c.model.order().suspects(kCuda, c.call.owner.context);
  for (const model::Work& suspect : suspects.launches) {
    for (const auto [index, address] : kernel_pointers(suspect.latest)) {
      if (address != 0 || suspect.latest.start_ns < allocation->first.call.start_ns) continue;
      return {
          allocation,
          fmt::format(
              "it reports the fault of {}, whose argument {} was the null that the failure left",
              describe_kernel(suspect.latest.kernel), index)};
    }
  }
  return {};
}

// A failure that lost work is the fault however late it is read. One that the program had dealt
// with is not, and then the fault is that it was never cleared.
Link source_of_last_error(const Case& c, Incidents& earlier) {
  if (!c.call.has(Word::kLastError) || c.call.fault != nullptr) return {};
  Incident* source = nullptr;
  for (Incident& incident : earlier) {
    const Operation& failure = incident.latest();
    const bool fits = failure.thread == c.call.thread && failure.status == c.call.status &&
                      is_runtime(*failure.signature) && !failure.has(Word::kLastError);
    if (fits && (source == nullptr || failure.number > source->latest().number)) source = &incident;
  }
  const LastError* last = stale_error_read_by(c);
  if (source == nullptr || last == nullptr) return {source, "it only repeats the last error"};
  if (!source->is_open() ||
      !(loses_work(source->latest()) || source->explained.reason.is_always_a_fault))
    return {};
  return {source, fmt::format("it only repeats the stale last error; the {} before it succeeded",
                              last->later_work->name())};
}

Link spoiler_of_capture(const Case& c, Incidents& earlier) {
  if (!c.status_is({"cudaErrorStreamCaptureInvalidated"})) return {};
  uint64_t since_ns = UINT64_MAX;
  for (const auto& [stream, begin] : c.model.order().captures())
    since_ns = std::min(since_ns, begin.start_ns);
  const auto spoils = [](const read::Call& failure) {
    return failure.status_has({Word::kCapture}) &&
           !failure.status_is({"cudaErrorStreamCaptureInvalidated"}) &&
           !failure.is_any({"cudaStreamIsCapturing", "cuStreamIsCapturing"}) &&
           !failure.has(Word::kLastError);
  };
  return {earliest_where(c, earlier,
                         [&](const Incident& each) {
                           return each.latest().start_ns > since_ns &&
                                  (spoils(each.latest()) ||
                                   std::ranges::any_of(each.inner_failures, spoils));
                         }),
          "the failure had spoilt the capture"};
}

Link source_of_missing_context(const Case& c, Incidents& earlier) {
  if (!c.status_is({"CUDA_ERROR_INVALID_CONTEXT"}) || c.call.owner.context != 0) return {};
  const api::Type* context = api::built_in_catalog().type("CUcontext");
  return {latest_where(earlier, c.call,
                       [&](const Incident& each) {
                         return each.is_open() && loses_work(each.latest()) &&
                                would_make(each.latest(), context);
                       }),
          "the failure had left its thread without a context"};
}

const LinkSet kLinks(kCuda, {earlier_fault, failed_start, maker_of_kernels_null,
                             source_of_last_error, spoiler_of_capture, source_of_missing_context});

}  // namespace
}  // namespace gputrace::cuda
