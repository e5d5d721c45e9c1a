// What CUDA's calls wait for, where that depends on their memory or their flags. It follows "API
// synchronization behavior" in NVIDIA's reference.

#include "families/cuda/state.h"
#include "generated/constants.h"

namespace gputrace::cuda {
namespace {

using model::Object;
using model::Operation;
using model::Range;
using Reveals = Operation::Reveals;

const Object* live_memory_at(uint64_t address, const model::Objects& objects) {
  const Object* holder = objects.memory_at(address);
  return holder == nullptr || holder->released ? nullptr : holder;
}

uint64_t flags_of(const read::Call& call) {
  return call["flags"].number() | call["Flags"].number();
}

bool is_interprocess(uint64_t handle, const model::Objects& objects) {
  const Object* event = objects.find("CUevent", handle);
  return event != nullptr && (event->created["handle"] ||
                              (flags_of(event->created) & vendor::CU_EVENT_INTERPROCESS) != 0);
}

}  // namespace

bool is_collective(const Operation& launch) {
  constexpr size_t kLongestPrefix = 16;
  return launch.has(Word::kCollective) || launch.has(Word::kSends) || launch.has(Word::kReceives) ||
         contains_any(launch.kernel.substr(0, kLongestPrefix), {"nccl", "nvshmem"});
}

void State::lower_copy(Operation& call, const model::Objects& objects) const {
  const bool is_synchronous = call.has(Word::kBlocksToHost);
  int host_ends = 0;
  for (Range& range : call.ranges) {
    if (!range.is_at_pointer()) continue;
    const Object* holder = live_memory_at(range.base, objects);
    const bool is_on_host =
        range.side == Range::Side::kHost ||
        (range.side == Range::Side::kEither && (holder == nullptr || holder->is_host_memory()));
    // A copy within the host is always synchronous.
    if (is_on_host && ++host_ends == 2) call.reveals = std::max(call.reveals, Reveals::kItself);
    if (is_on_host && holder == nullptr) {
      const Object* registered = history.registration_over(range.base, 1);
      range.is_staged = registered == nullptr || registered->released;
    }
    // A copy to the device may return before the stream is idle.
    if (is_synchronous && is_on_host && range.is_written)
      call.completes = Operation::Completes::kWhatItFollows;
    Reveals reveals = Reveals::kNothing;
    if (range.is_staged) {
      reveals = range.is_written ? Reveals::kItself
                : is_synchronous ? Reveals::kWhatCameBefore
                                 : Reveals::kNothing;
    } else if (!call.signature->meaning.queue()) {
      const bool reaches_host =
          is_on_host ||
          (holder != nullptr && (holder->is_host_memory() || holder->created.has(Word::kManaged)));
      // Between devices, it is ordered with all the work of both.
      const bool is_elsewhere = holder != nullptr && holder->owner.device != call.owner.device;
      reveals = reaches_host   ? Reveals::kItself
                : is_elsewhere ? Reveals::kEverything
                               : Reveals::kNothing;
    }
    call.reveals = std::max(call.reveals, reveals);
  }
}

void State::lower_revelation(Operation& call, const model::Objects& objects) const {
  if (call.role() == model::Role::kCopies) return lower_copy(call, objects);
  if (call.role() == model::Role::kLaunches) {
    // A result that stays on the device needs no wait.
    const Object* result =
        live_memory_at(call.value_of(call.clause(Word::kMayWait).first()).bits, objects);
    if (result != nullptr && result->held_bytes() != 0 && !result->created.has(Word::kManaged))
      call.reveals = Reveals::kNothing;
    // A graph's launch comes after its last, on whichever stream that was.
    if (call.has(Word::kReplays))
      call.awaited_events = {call.signalled_event =
                                 call.number_of(call.clause(Word::kReplays).first())};
    call.is_held = is_collective(call);
    if (call.is_held) call.reveals = Reveals::kItself;
  } else if (call.has(Word::kMayDrain) && call.effect() == model::Effect::kReleases &&
             call.signature->subject_type == nullptr) {
    // To free nothing, or what was allocated in a stream's order, waits for nothing.
    const uint64_t address = call.subject().number();
    const Object* freed = live_memory_at(address, objects);
    if (address == 0 || (freed != nullptr && freed->created.has(Word::kEnqueues)))
      call.reveals = Reveals::kNothing;
  } else if (call.signalled_event != 0 || !call.awaited_events.empty()) {
    // A flag makes it a graph's link to the outside.
    call.is_held = call.queue && flags_of(call) != 0;
    const bool records = call.signalled_event != 0;
    if (!shares_events_ ||
        !is_interprocess(records ? call.signalled_event : call.awaited_events.front(), objects))
      return;
    // The other process may wait for this one's work, and record the event after that.
    if (records) {
      call.reveals = std::max(call.reveals, Reveals::kItself);
    } else if (call.queue) {
      call.is_held = true;
    } else {
      call.reveals = Reveals::kEverything;
    }
  }
}

}  // namespace gputrace::cuda
