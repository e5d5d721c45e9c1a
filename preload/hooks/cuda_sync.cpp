#include "preload/hooks/cuda.h"
#include "preload/hooks/nccl.h"
#include "preload/hooks/sync.h"
#include "preload/hooks/vendor_text.h"
#include "preload/settings.h"
#include "record/calls/kernel_names.h"
#include "record/process/library_query.h"
#include "record/store/dictionary.h"

namespace gputrace::preload {
namespace {

using namespace record;
using format::NoWait;

constexpr int32_t kInvalidContext = 201;
constexpr int32_t kCaptureInvalidated = 901;
constexpr int32_t kCaptureUnjoined = 904;
constexpr int kLongestWait = 600'000;
constexpr int kLongestPatience = 200;
constexpr Word kPerThreadStream = 2;

// A stream that may be waiting for the host or for another rank. Waiting for its context could then
// last for ever.
struct Hold {
  std::atomic<uintptr_t> ticket{0};  // Zero if the slot is free.
  Word stream = 0;
  void* context = nullptr;
  uint64_t since_ticks = 0;
  NoWait reason = {};
};

constinit std::array<Hold, 256> holds{};
constinit std::atomic<uintptr_t> last_ticket{0};
// Unless it is zero, a hold from then found no slot.
constinit std::atomic<uint64_t> overflow_ticks{0};
constinit std::atomic<int> waits_under_way{0};
constinit std::atomic<uintptr_t> last_awaited_ticket{0};
constinit thread_local uintptr_t own_ticket = 0;

Word stream_of(const Call& call) {
  const std::string_view symbol = symbol_of(*call.function);
  Word stream = call.function->queue == kNoParameter ? 0 : call.arguments[call.function->queue];
  if (symbol.find("LaunchKernelEx") != std::string_view::npos) {
    // Such a launch has succeeded, so its configuration can be read.
    constexpr uintptr_t kOffsetOfStream = 32;
    stream = load<uintptr_t>(static_cast<uintptr_t>(call.arguments[0]) + kOffsetOfStream);
  }
  return stream == 0 && symbol.ends_with("_ptsz") ? kPerThreadStream : stream;
}

void let_waits_finish() {
  for (int wait = 0; waits_under_way != 0 && wait < kLongestWait; ++wait) sleep_briefly();
}

void hold(const Call& call, Word stream, NoWait reason) {
  const uint64_t since_ticks = call.log == nullptr ? UINT64_MAX : call.start_ticks;
  for (size_t tries = 0; tries < holds.size() && overflow_ticks == 0; ++tries) {
    own_ticket = ++last_ticket;
    Hold& slot = holds[own_ticket % holds.size()];
    if (uintptr_t free = 0; !slot.ticket.compare_exchange_strong(free, own_ticket)) continue;
    slot.since_ticks = since_ticks;
    slot.stream = stream;
    slot.context = cuda::current_context();
    slot.reason = reason;
    return;
  }
  own_ticket = 0;
  overflow_ticks = since_ticks;
}

void end_hold(void* its_ticket) {
  auto ticket = reinterpret_cast<uintptr_t>(its_ticket);
  holds[ticket % holds.size()].ticket.compare_exchange_strong(ticket, 0);
}

// Frameworks seldom wait for such a stream themselves, so it tells us when it has got past.
void end_hold_when_passed(Word stream) {
  auto* enqueue =
      library_function<int32_t(uintptr_t, void (*)(void*), void*)>(0, "cuLaunchHostFunc");
  if (enqueue != nullptr && own_ticket != 0 && captures == 0)
    enqueue(static_cast<uintptr_t>(stream), end_hold, reinterpret_cast<void*>(own_ticket));
}

void end_holds_covered_by(const Call& wait) {
  const bool is_of_stream = wait.function->queue != kNoParameter;
  for (Hold& each : holds) {
    if (each.ticket == 0 || each.since_ticks >= wait.start_ticks ||
        (is_of_stream && each.stream != stream_of(wait)))
      continue;
    // One thread may drive several GPUs, each with default streams of its own.
    const bool is_named = is_of_stream && each.stream > kPerThreadStream;
    if (is_named || each.context == nullptr || each.context == cuda::current_context())
      each.ticket = 0;
  }
  if (!is_of_stream && overflow_ticks < wait.start_ticks) overflow_ticks = 0;
}

std::optional<NoWait> obstacle() {
  if (captures != 0) return NoWait::kCapture;
  for (const Hold& each : holds) {
    if (each.ticket != 0) return each.reason;
  }
  return overflow_ticks != 0 ? std::optional(NoWait::kHost) : std::nullopt;
}

// Most host functions return at once. Each gets one short chance to.
void give_holds_a_moment() {
  if (last_awaited_ticket.exchange(last_ticket) == last_ticket) return;
  for (int wait = 0; obstacle() == NoWait::kHost && wait < kLongestPatience; ++wait)
    sleep_briefly();
}

}  // namespace

// NCCL's kernels wait for each other, and it may not have launched the next yet. It may be linked
// in, and CUPTI may stand between us and it.
bool is_collective(const Call& call) {
  if (nccl::is_nccl(*call.log->open[0].function) ||
      is_nccl_kernel(kernel_among(*call.function, call.arguments)))
    return true;
  const Stack& stack = call.log->stacks.walk_afresh(caller_registers());
  bool is_nccl = false;
  with_modules([&](Modules modules) {
    is_nccl = std::ranges::any_of(stack.frames(), [&](uintptr_t address) {
      const Module* module = module_at(modules, address - 1);
      return module != nullptr && base_name(module->loader_name).starts_with("libnccl");
    });
  });
  return is_nccl;
}

void note_no_wait(NoWait reason, format::Encoder& notes) {
  static constinit std::array<std::atomic<uint32_t>, format::kNoWaitCount> recorded_in_epoch{};
  const auto number = static_cast<uint32_t>(reason);
  notes.pair("sync_skipped", number);
  if (recorded_in_epoch[number].exchange(trace_epoch()) != trace_epoch())
    add_fact("sync_skipped", [&](format::Encoder& values) { values.pair("reason", number); });
}

void hold_back_waits(const Invocation& invocation) {
  const Call& call = invocation.call;
  if (call.function->hook == Hook::kCudaBeginCapture) {
    ++captures;
  } else if (call.log == nullptr || call.depth == 0) {
    hold(call, stream_of(call), NoWait::kHost);
  }
  // Another thread may have found it safe a moment ago.
  let_waits_finish();
}

void release_waits(const Call& call, int32_t status) {
  const Hook hook = call.function->hook;
  const bool has_ended = status == 0 || status == kCaptureInvalidated || status == kCaptureUnjoined;
  if ((hook == Hook::kCudaBeginCapture && status != 0) ||
      (hook == Hook::kCudaEndCapture && has_ended && captures > 0))
    --captures;
  if (call.log == nullptr || call.depth != 0 || last_ticket == 0) return;
  if (hook == Hook::kCudaSynchronize && status == 0) end_holds_covered_by(call);
  if (hook != Hook::kCudaWaitForHost) return;
  if (status != 0) return end_hold(reinterpret_cast<void*>(own_ticket));
  if (sync_setting()) end_hold_when_passed(stream_of(call));
}

std::optional<int32_t> wait_for_context(uint32_t runtime_module) {
  // The driver's is preferred, as it leaves the runtime's last error alone.
  auto* through_driver = library_function<int32_t()>(0, "cuCtxSynchronize");
  auto* through_runtime =
      runtime_module == 0 ? nullptr
                          : library_function<int32_t()>(runtime_module, "cudaDeviceSynchronize");
  std::optional<int32_t> status;
  ++waits_under_way;
  if (!obstacle()) {
    if (through_driver != nullptr) status = through_driver();
    if (status == kInvalidContext) status.reset();
    if (!status && through_runtime != nullptr) status = through_runtime();
  }
  --waits_under_way;
  return status;
}

void while_context_is_idle(FunctionRef<void()> work) {
  ++waits_under_way;
  if (wait_for_context() == 0) work();
  --waits_under_way;
}

bool note_cuda_wait(const Invocation& invocation, format::Encoder& notes) {
  const Call& call = invocation.call;
  if (!sync_setting() || call.depth > (nccl::is_nccl(*call.log->open[0].function) ? 1U : 0U))
    return false;
  if (call.depth != 0 && captures != 0) return false;
  if (captures == 0 && is_collective(call)) {
    // NCCL launches its kernel inside the call, or inside the end of the group.
    if (!nccl::is_nccl(*call.function)) {
      hold(call, stream_of(call), NoWait::kCollective);
      end_hold_when_passed(stream_of(call));
    }
    note_no_wait(NoWait::kCollective, notes);
    return false;
  }
  give_holds_a_moment();
  const std::optional<NoWait> reason = obstacle();
  waits_for_launch = true;
  const auto status = wait_for_context(invocation.binding->module);
  waits_for_launch = false;
  note_wait(status, notes);
  if (!status) note_no_wait(reason.value_or(NoWait::kHost), notes);
  if (status.value_or(0) != 0) note_driver_log(notes);
  return status == 0;
}

}  // namespace gputrace::preload
