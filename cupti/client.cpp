#include "cupti/client.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <ctime>

#include "cupti/buffers.h"
#include "cupti/correlation.h"
#include "cupti/exit_handlers.h"
#include "cupti/other_clients.h"
#include "cupti/search.h"
#include "record/calls/call.h"
#include "record/id_table.h"
#include "record/process/clock.h"
#include "record/process/library_query.h"
#include "record/process/next_function.h"
#include "record/store/activity.h"
#include "record/store/dictionary.h"
#include "record/store/module_facts.h"

namespace gputrace::cupti {
namespace {

using namespace record;

enum class State { kIdle, kStarting, kRecording, kStopping, kStopped };

constexpr timespec kFlushPeriod{0, 100'000'000};
constexpr int kMostCopiesTried = 3;
constexpr int kLongestWait = 50'000;

constinit std::atomic<State> state{State::kIdle};
constinit std::atomic<bool> program_uses_cupti{false};
constinit std::atomic<int> flushes_under_way{0};
constinit Host host{};
constinit Library library{};
constinit AddressRange library_range;
constinit Subscriber subscriber = nullptr;

void record_state(std::string_view what, std::string_view detail = {}, Status status = 0) {
  add_fact("cupti", [&](format::Encoder& values) {
    values.pair("state", what);
    values.pair("ticks", read_ticks());
    if (!detail.empty()) values.pair("detail", detail);
    if (status != 0) values.pair("status", static_cast<uint32_t>(status));
  });
}

template <class Done>
void wait_until(Done done) {
  for (int wait = 0; !done() && wait < kLongestWait; ++wait) sleep_briefly();
}

bool flush(uint32_t flags) {
  ++flushes_under_way;
  const bool is_recording =
      state == State::kRecording && host.wants_activity && this_process_is_traced();
  if (is_recording && ids_are_missing.exchange(false)) library.enable(Kind::kRuntimeCall);
  if (is_recording) library.flush(flags);
  --flushes_under_way;
  return is_recording;
}

// Nothing of CUPTI's may be called from a signal handler, so a crash loses what came since this
// ran.
void* keep_flushing(void* /*unused*/) {
  const InsideTracer inside;
  do {
    nanosleep(&kFlushPeriod, nullptr);
  } while (flush(0));
  return nullptr;
}

void start_flusher() {
  // On an old glibc these arrive with the driver, long after us.
  auto* create = library_function<decltype(pthread_create)>(0, "pthread_create");
  auto* detach = library_function<decltype(pthread_detach)>(0, "pthread_detach");
  const SignalsHeld signals_held;  // The thread inherits this, and so takes none of the program's.
  pthread_t thread{};
  if (create != nullptr && detach != nullptr &&
      create(&thread, nullptr, keep_flushing, nullptr) == 0)
    detach(thread);
}

// True for the one caller that is to do the stopping.
bool begin_stopping() {
  wait_until([] { return state != State::kStarting; });
  if (State recording = State::kRecording;
      !state.compare_exchange_strong(recording, State::kStopping)) {
    wait_until([] { return state != State::kStopping; });
    return false;
  }
  wait_until([] { return flushes_under_way == 0; });
  return true;
}

void flush_at_exit(int /*status*/, void* /*unused*/) {
  const KeepErrno keep_errno;
  const InsideTracer inside;
  if (!this_process_is_traced() || !begin_stopping()) return;
  if (host.wants_activity) library.flush(kForcedFlush);
  state = State::kStopped;
}

// Another copy can attach to the driver only once ours has let go of it, which needs an idle GPU.
void detach(bool for_another_copy) {
  if (for_another_copy) host.wait_for_gpu();
  cupti_callbacks_on = false;
  if (host.wants_activity) stop_activity(library);
  library.unsubscribe(subscriber);
  if (for_another_copy && library.finalize != nullptr) library.finalize();
}

bool find_functions(const Module& module) {
  const ElfImage image = module.image();
  const auto find = [&]<class Function>(Function*& function, std::string_view name) {
    function = reinterpret_cast<Function*>(image.find_function(name).address);
    return function != nullptr;
  };
  library_range = module.range;
  find(library.count_dropped, "cuptiActivityGetNumDroppedRecords");
  find(library.get_timestamp, "cuptiGetTimestamp");
  find(library.finalize, "cuptiFinalize");
  find(library.get_attribute, "cuptiActivityGetAttribute");
  find(library.set_attribute, "cuptiActivitySetAttribute");
  return find(library.get_version, "cuptiGetVersion") &&
         find(library.subscribe, "cuptiSubscribe") &&
         find(library.unsubscribe, "cuptiUnsubscribe") &&
         find(library.enable_callback, "cuptiEnableCallback") &&
         find(library.get_callback_name, "cuptiGetCallbackName") &&
         find(library.register_buffers, "cuptiActivityRegisterCallbacks") &&
         find(library.enable, "cuptiActivityEnable") &&
         find(library.disable, "cuptiActivityDisable") &&
         find(library.flush, "cuptiActivityFlushAll") &&
         find(library.next_record, "cuptiActivityGetNextRecord");
}

// It is never unloaded: CUPTI leaves pointers to itself in the driver.
bool load_library(const char* path) {
  uint32_t newest_before = 0;
  with_modules([&](Modules modules) { newest_before = modules.back().id; });
  expect_modules(path, RTLD_LAZY);
  // The handle of a library is the loader's description of it.
  const auto* loaded = static_cast<const link_map*>(GPUTRACE_NEXT(dlopen)(path, RTLD_LAZY));
  if (loaded == nullptr) GPUTRACE_NEXT(dlerror)();
  bool is_whole = false;
  with_modules([&](Modules modules) {
    const Module* module =
        loaded == nullptr ? nullptr : module_at(modules, reinterpret_cast<uintptr_t>(loaded->l_ld));
    if (module == nullptr) return;
    is_whole = find_functions(*module);
    record_modules(modules);
    if (module->id > newest_before)
      add_fact("tracer_module",
               [&](format::Encoder& values) { values.pair("module", module->id); });
  });
  return is_whole;
}

// NVIDIA's CUPTI works through the driver's private tables. An emulated or remoted driver may lack
// them, and CUPTI 13.2 then recurses without end in whichever function is called first.
bool driver_can_serve(const char* path) {
  // The first table that CUPTI 13.0 asks for. NVIDIA's own drivers have it.
  static constexpr std::array<uint8_t, 16> kToolsTable = {0x2c, 0x8e, 0x0a, 0xd8, 0x07, 0x10,
                                                          0xab, 0x4e, 0x90, 0xdd, 0x54, 0x71,
                                                          0x9f, 0xe5, 0xf7, 0x4b};
  auto* get_table = library_function<int(const void**, const void*)>(0, "cuGetExportTable");
  const void* table = nullptr;
  return (get_table != nullptr && get_table(&table, kToolsTable.data()) == 0 && table != nullptr) ||
         !has_in_data(path, "cuGetExportTable");
}

enum class Outcome { kAttached, kTryAnother, kGiveUp };

Outcome attach(const char* path) {
  if (!driver_can_serve(path)) {
    record_state("driver_unfit", path);
    return Outcome::kTryAnother;
  }
  uint32_t version = 0;
  if (!load_library(path) || library.get_version(&version) != 0 || !has_known_layouts(version)) {
    record_state("unusable", path);
    return Outcome::kTryAnother;
  }
  Status status = library.subscribe(&subscriber, host.on_call, nullptr);
  if (status == 0) {
    if (host.wants_activity) status = start_activity(library);
    if (status != 0) library.unsubscribe(subscriber);
  }
  record_state(status != 0           ? "refused"
               : host.wants_activity ? "recording"
                                     : "calls_only",
               path, status);
  if (status != 0) return holds_for_every_copy(status) ? Outcome::kGiveUp : Outcome::kTryAnother;
  host.enable_callbacks(library, subscriber);
  return Outcome::kAttached;
}

bool has_other_client() {
  if (program_uses_cupti) {
    record_state("program_client");
    return true;
  }
  if (const std::string_view variable = injected_tool(); !variable.empty()) {
    record_state("other_tool", variable);
    return true;
  }
  const Mapped<Path> path;
  if (path && !find_static_copy(*path)) return false;
  record_state("static_copy", path ? path->view() : "");
  return true;
}

bool attach_to_best_copy() {
  int driver_level = 0;
  if (auto* get_level = library_function<int(int*)>(0, "cuDriverGetVersion"))
    get_level(&driver_level);
  Outcome outcome = Outcome::kTryAnother;
  std::array<uint64_t, kMostCopiesTried> tried{};
  size_t count = 0;
  find_copies(driver_level, [&](const char* path) {
    if (std::ranges::count(tried, hash_text(path)) != 0) return false;
    tried[count++] = hash_text(path);
    outcome = count == 1 && has_other_client() ? Outcome::kGiveUp : attach(path);
    return outcome != Outcome::kTryAnother || count == tried.size();
  });
  if (count == 0) record_state("not_found");
  return outcome == Outcome::kAttached;
}

}  // namespace

void start(const Host& its_host) {
  if (State idle = State::kIdle;
      state != idle || trace_epoch() == 0 || !state.compare_exchange_strong(idle, State::kStarting))
    return;
  host = its_host;
  // No release that we know has CUPTI for 32 bits.
  const bool attached = sizeof(void*) == 8 && attach_to_best_copy();
  state = attached ? State::kRecording : State::kStopped;
  if (!attached) return;
  on_exit(flush_at_exit, nullptr);
  if (host.wants_activity) start_flusher();
}

void yield_to_program(uintptr_t function) {
  program_uses_cupti = true;
  if (!begin_stopping()) return;
  detach(!library_range.contains(function));
  record_state("program_client");
  state = State::kStopped;
}

void check_new_modules() {
  if (state != State::kRecording || inside_tracer) return;
  const InsideTracer inside;
  const Mapped<Path> path;
  if (!path || !find_static_copy(*path) || !begin_stopping()) return;
  detach(false);
  record_state("static_copy", path->view());
  state = State::kStopped;
}

void give_up_kernel_records() {
  static constinit std::atomic<bool> gave_up{false};
  if (state != State::kRecording || !host.wants_activity || gave_up.exchange(true)) return;
  library.disable(Kind::kConcurrentKernel);
  record_state("conditional_graph");
}

void flush_after_fault() {
  static constinit std::atomic<bool> flushed{false};
  if (!flushed.exchange(true)) flush(kForcedFlush);
}

void forget_client() {
  // CUDA does not survive a fork, and neither does our thread.
  if (subscriber != nullptr && !program_uses_cupti) skip_exit_handlers();
  if (state != State::kIdle) state = State::kStopped;
  flushes_under_way = 0;
  cupti_callbacks_on = false;
  forget_activity();
}

}  // namespace gputrace::cupti
