#include "preload/hooks/vendor_text.h"

#include <utility>

#include "cupti/client.h"
#include "generated/tables.h"
#include "preload/hooks/cuda.h"
#include "preload/hooks/thread_state.h"
#include "record/process/clock.h"
#include "record/process/library_query.h"
#include "record/store/dictionary.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr size_t kLongestText = 1500;
constexpr int kMostNotices = 64;

using Notify = void(const char* text, const void* details, size_t details_bytes, void* user_data);

// Each of the program's functions gets one of ours to stand in front of it, so its data passes
// untouched: Oclgrind hands that back in the wrong parameter. The first stands for none.
constexpr size_t kMostListeners = 16;
constinit std::array<std::atomic<Notify*>, kMostListeners> listeners{};

void record_notice(std::string_view text) {
  static constinit std::atomic<int> notices{0};
  ThreadLog* log = own_log;
  if (log != nullptr && log->epoch == trace_epoch() && log->depth != 0) {
    format::Encoder notes(log->notes.data(), log->notes.data() + log->notes.size());
    note_vendor_text(text, notes);
    return pass_notes_outward(*log, {notes.begin(), notes.size()});
  }
  if (trace_epoch() == 0 || notices >= kMostNotices) return;
  ++notices;
  add_fact("opencl_notice", [&](format::Encoder& values) {
    values.pair("ticks", read_ticks());
    note_vendor_text(text, values);
  });
}

// False if it is about one of our own queries, which the program must not see.
[[gnu::noinline]] bool take_notice(const char* text) {
  if (inside_tracer) return waits_for_launch;
  const KeepErrno keep_errno;
  const InsideTracer inside;
  if (text != nullptr) record_notice(text);
  return true;
}

template <size_t kIndex>
void on_notice(const char* text, const void* details, size_t details_bytes, void* user_data) {
  if (take_notice(text) && kIndex != 0)
    listeners[kIndex].load()(text, details, details_bytes, user_data);
}

// Gives `notify` back if all of ours are taken, or it is one of them.
template <size_t kIndex = 0>
Notify* in_front_of(Notify* notify) {
  if constexpr (kIndex == kMostListeners) {
    return notify;
  } else {
    Notify* holder = nullptr;
    const bool is_ours =
        notify == on_notice<kIndex> || (kIndex == 0 && notify == nullptr) ||
        (kIndex != 0 &&
         (listeners[kIndex].compare_exchange_strong(holder, notify) || holder == notify));
    return is_ours ? on_notice<kIndex> : in_front_of<kIndex + 1>(notify);
  }
}

// The front library would try to load its missing part again, and say so on the program's output.
bool lacks_a_part(int32_t status, uint32_t front) {
  bool has_part = false;
  with_modules([&](Modules modules) {
    has_part = std::ranges::any_of(modules, [&](const Module& module) {
      return module.id != front && module.image().find_function("cudnnGetLastErrorString");
    });
  });
  return !has_part && std::ranges::count(std::array{1001, 1002, 1008, 3009}, status) != 0;
}

}  // namespace

void note_vendor_text(std::string_view text, format::Encoder& notes) {
  if (!text.empty()) notes.pair("vendor_text", first(text, kLongestText));
}

void note_driver_log(format::Encoder& notes) {
  static constinit std::atomic<bool> is_taken{false};
  static constinit std::array<char, 25'600> dump{};
  static constinit uint32_t position = 0;  // Our own, so that the program's reading is undisturbed.
  auto* read_log =
      library_function<int(uint32_t*, char*, size_t*, unsigned)>(0, "cuLogsDumpToMemory");
  if (read_log == nullptr || is_taken.exchange(true)) return;
  size_t size = dump.size();
  if (read_log(&position, dump.data(), &size, 0) == 0) {
    std::string_view text(dump.data(), std::min(size, dump.size()));
    text = first(text, text.find('\0'));
    // The newest lines are the ones about this failure.
    if (text.size() > kLongestText)
      text = after(text, text.find('\n', text.size() - kLongestText) + 1);
    note_vendor_text(text, notes);
  }
  is_taken = false;
}

void skip_driver_log() {
  format::Encoder nowhere(nullptr, nullptr);
  note_driver_log(nowhere);
}

void note_cudnn_error(const Invocation& invocation, int32_t status, format::Encoder& notes) {
  const Binding& binding = *invocation.binding;
  if (binding.release < 900 || invocation.call.depth != 0 || lacks_a_part(status, binding.module))
    return;
  auto* read_error =
      library_function<void(char*, size_t)>(binding.module, "cudnnGetLastErrorString");
  if (read_error == nullptr) return;
  auto& kept = thread_state(*invocation.call.log).cudnn_error;
  const char first_kept = std::exchange(kept[0], '\0');
  read_error(kept.data(), kept.size());
  note_vendor_text(kept.data(), notes);
  // A failure with no text of its own leaves the earlier one's for the program.
  if (kept[0] == '\0') kept[0] = first_kept;
}

void hand_back_cudnn_error(const Call& call) {
  if (own_log == nullptr) return;
  auto& kept = thread_state(*own_log).cudnn_error;
  auto* message = reinterpret_cast<char*>(static_cast<uintptr_t>(call.arguments[0]));
  const auto room = static_cast<size_t>(call.arguments[1]);
  if (message == nullptr || room == 0) return;
  if (*message == '\0') *std::ranges::copy(first(kept.data(), room - 1), message).out = '\0';
  kept[0] = '\0';
}

void note_context_error(format::Encoder& notes) {
  if (!cuda::driver_has_started()) return;
  // It needs a working context, and unlike a wait is allowed during a capture.
  auto* get_memory = library_function<int(size_t*, size_t*)>(0, "cuMemGetInfo_v2");
  if (get_memory == nullptr || cuda::current_context() == nullptr) return;
  size_t unused = 0;
  const int status = get_memory(&unused, &unused);
  if (!record::is_sticky_status(status)) return;
  notes.pair("context_error", static_cast<uint64_t>(status));
  cupti::flush_after_fault();
}

void listen_to_context(Call& call) {
  Word* callback = call.arguments + call.function->parameter_count - 3;
  auto* notify = reinterpret_cast<Notify*>(static_cast<uintptr_t>(callback[0]));
  // Data with no function is an error, which the driver must still report.
  if (call.log != nullptr && (notify != nullptr || callback[1] == 0))
    callback[0] = reinterpret_cast<uintptr_t>(in_front_of(notify));
}

void pass_notes_outward(ThreadLog& log, std::span<const uint8_t> notes) {
  ThreadState& state = thread_state(log);
  if (std::exchange(state.inner_notes_for, log.open[0].number) != log.open[0].number)
    state.inner_notes_bytes = 0;
  if (notes.size() > state.inner_notes.size() - state.inner_notes_bytes) return;
  std::ranges::copy(notes, state.inner_notes.data() + state.inner_notes_bytes);
  state.inner_notes_bytes += notes.size();
}

void take_inner_notes(const Call& call, format::Encoder& notes) {
  const ThreadState& state = thread_state(*call.log);
  if (state.inner_notes_for == call.number)
    notes.raw(state.inner_notes.data(), state.inner_notes_bytes);
}

}  // namespace gputrace::preload
