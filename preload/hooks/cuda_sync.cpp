#include "preload/hooks/sync.h"
#include "preload/hooks/vendor_text.h"
#include "preload/settings.h"
#include "record/process/library_query.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr int32_t kInvalidContext = 201;
constexpr int32_t kCaptureInvalidated = 901;
constexpr int32_t kCaptureUnjoined = 904;
constexpr int kLongestWait = 600'000;
constexpr Word kSeveralStreams = ~Word{0};

// For the whole process: in its default mode, one thread's capture restricts all the others.
constinit std::atomic<int> captures{0};
constinit std::atomic<int> waits_under_way{0};
// One more than the stream that may be waiting for the host; zero if none is.
constinit std::atomic<Word> held_stream{0};
constinit std::atomic<uint64_t> held_since_ticks{0};

Word stream_of(const Call& call) {
  const bool is_last = symbol_of(*call.function).find("Semaphores") != std::string_view::npos;
  return call.arguments[is_last ? call.function->parameter_count - 1 : 0];
}

// NCCL's kernels wait for each other, and it may not have launched the next yet.
bool is_collective(const Call& call) {
  bool is_nccl = false;
  with_modules([&](Modules modules) {
    const Module* caller = module_at(modules, call.log->open[0].caller_pc);
    is_nccl = caller != nullptr && base_name(caller->loader_name).starts_with("libnccl");
  });
  return is_nccl;
}

}  // namespace

void hold_back_waits(const Invocation& invocation) {
  const Call& call = invocation.call;
  if (call.function->hook == Hook::kCudaBeginCapture) {
    ++captures;
  } else if (call.log == nullptr || call.depth == 0 || held_stream == 0) {
    const Word stream = stream_of(call) + 1;
    held_since_ticks = call.log == nullptr ? UINT64_MAX : call.start_ticks;
    const Word earlier = held_stream.exchange(stream);
    if (earlier != 0 && earlier != stream) held_stream = kSeveralStreams;
  }
  // Another thread may have found it safe a moment ago.
  for (int wait = 0; waits_under_way != 0 && wait < kLongestWait; ++wait) sleep_briefly();
}

void release_waits(const Call& call, int32_t status) {
  const Hook hook = call.function->hook;
  const bool has_ended = status == 0 || status == kCaptureInvalidated || status == kCaptureUnjoined;
  if ((hook == Hook::kCudaBeginCapture && status != 0) ||
      (hook == Hook::kCudaEndCapture && has_ended && captures > 0))
    --captures;
  if (hook != Hook::kCudaSynchronize || status != 0 || held_stream == 0 || call.log == nullptr ||
      call.start_ticks < held_since_ticks)
    return;
  const bool is_of_stream = symbol_of(*call.function).find("Stream") != std::string_view::npos;
  if (!is_of_stream || held_stream == call.arguments[0] + 1) held_stream = 0;
}

std::optional<int32_t> wait_for_context(uint32_t runtime_module) {
  // The driver's is preferred, as it leaves the runtime's last error alone.
  auto* through_driver = library_function<int32_t()>(0, "cuCtxSynchronize");
  auto* through_runtime =
      runtime_module == 0 ? nullptr
                          : library_function<int32_t()>(runtime_module, "cudaDeviceSynchronize");
  std::optional<int32_t> status;
  ++waits_under_way;
  if (captures == 0 && held_stream == 0) {
    if (through_driver != nullptr) status = through_driver();
    if (status == kInvalidContext) status.reset();
    if (!status && through_runtime != nullptr) status = through_runtime();
  }
  --waits_under_way;
  return status;
}

void note_cuda_wait(const Invocation& invocation, format::Encoder& notes) {
  const Call& call = invocation.call;
  if (call.depth != 0 || !sync_setting() || is_collective(call)) return;
  waits_for_launch = true;
  const auto status = wait_for_context(invocation.binding->module);
  waits_for_launch = false;
  note_wait(status, notes);
  if (status.value_or(0) != 0) note_driver_log(notes);
}

}  // namespace gputrace::preload
