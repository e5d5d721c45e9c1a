// CUPTI's callback for each CUDA call. It ties activity to calls, and is all that can be seen of a
// runtime that is linked into the program.
#include <algorithm>

#include "cupti/client.h"
#include "cupti/correlation.h"
#include "preload/deep/deep.h"
#include "preload/deep/host_watch.h"
#include "preload/hooks/hooks.h"
#include "preload/hooks/sync.h"
#include "preload/hooks/thread_state.h"
#include "preload/settings.h"
#include "record/calls/arguments.h"
#include "record/calls/kernel_names.h"

namespace gputrace::preload {
namespace {

using namespace record;
using namespace cupti;

// The ids of both domains are dense, and below 850 in CUDA 13.
constexpr uint32_t kMostIds = 1536;
constexpr uint16_t kNewestRelease = 1300;
constexpr uint16_t kRenumberedIn = 1001;
constexpr size_t kLongestName = size_t{16} * 1024;

// By id. They stand for a runtime that has no module of its own.
constinit std::array<Binding, kMostIds> runtime_bindings{};

// A callback's name does not tell which of a function's signatures the runtime has: both of
// cudaGraphExecUpdate's are "_v10020". Such a function is seen by the driver calls that it makes.
const FunctionInfo* line_for(std::string_view name) {
  const FunctionInfo* line = nullptr;
  for (const FunctionInfo& function : functions_named(first(name, name.rfind("_v")))) {
    if (function.last_release < kRenumberedIn && line != nullptr) continue;
    if (line != nullptr && line->last_release >= kRenumberedIn) return nullptr;
    line = &function;
  }
  return line != nullptr && line->recorded && library_of(*line) == "cudart" &&
                 line->parameter_count <= kMostCuptiArguments
             ? line
             : nullptr;
}

struct Runtimes {
  bool is_shared = false;
  bool has_old_statuses = false;
};

// A runtime fetches every driver function that it knows before it starts the driver, and one from
// before 10.1 does not know this one.
Runtimes survey_runtimes() {
  Runtimes runtimes;
  with_modules([&](Modules modules) {
    runtimes.is_shared = std::ranges::any_of(modules, [](const Module& module) {
      return module.image().soname().starts_with("libcudart");
    });
    int fetched = 0;
    for (const Binding& binding : used_bindings(modules)) {
      if (symbol_of(*binding.function).starts_with("cuStreamBeginCapture_v2")) return;
      if (library_of(*binding.function) == "cuda") ++fetched;
    }
    runtimes.has_old_statuses = fetched > 200;
  });
  return runtimes;
}

bool starts_work(std::string_view name) {
  return std::ranges::any_of(
      std::array<std::string_view, 3>{"Launch", "Memcpy", "Memset"},
      [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

// Frameworks ask these several times for each kernel, and the wrappers see that already.
bool is_frequent_query(std::string_view name) {
  return name.starts_with("cudaGetDevice_") || name.starts_with("cudaGetLastError") ||
         name.starts_with("cudaPeekAtLastError") || name.starts_with("cudaStreamIsCapturing") ||
         name.starts_with("cudaStreamGetCaptureInfo");
}

bool is_inside_runtime_call() {
  const FunctionInfo* inside = innermost_function();
  return inside != nullptr && library_of(*inside) == "cudart";
}

void name_launched_kernel(const FunctionInfo& function, const Word* arguments, const char* name,
                          MemoryGuard& guard) {
  if (!function.launches) return;
  if (const auto text = guard.text(reinterpret_cast<uintptr_t>(name), kLongestName))
    name_kernel_now(kernel_among(function, arguments), *text);
}

void begin_runtime_call(Binding& binding, const CallbackData& data, const Registers& caller) {
  ThreadLog* log = thread_log(trace_epoch());
  if (log == nullptr || is_inside_runtime_call()) return;
  ThreadState& state = thread_state(*log);
  if (state.cupti_binding != nullptr) return;
  KnownPages pages;
  MemoryGuard guard(
      {caller.sp, log->own_stack.contains(caller.sp) ? log->own_stack.end : caller.sp}, pages);
  Word* arguments = state.cupti_arguments.data();
  if (!unpack_arguments(*binding.function, reinterpret_cast<uintptr_t>(data.parameters), guard,
                        arguments))
    return;
  name_launched_kernel(*binding.function, arguments, data.kernel_name, guard);
  state.cupti_call.call.arguments = arguments;
  state.cupti_binding = &binding;
  if (deep::is_on) deep::before_call(*binding.function, arguments);
  enter_unwrapped(state.cupti_call, binding, caller);
  if (const Call& call = state.cupti_call.call; call.log != nullptr)
    log->open[call.depth].caller_sp = 0;
  prepare_call(state.cupti_call);
  if (deep::is_on) deep::intercept(state.cupti_call);
}

void end_runtime_call(const Binding& binding, const CallbackData& data) {
  if (own_log == nullptr) return;
  ThreadState& state = thread_state(*own_log);
  if (state.cupti_binding != &binding) return;
  // Two functions return text, and a few nothing at all.
  const bool has_status =
      binding.function->status_from == StatusFrom::kResult && data.status != nullptr;
  leave(state.cupti_call, has_status ? static_cast<Word>(*data.status) : 0);
  state.cupti_binding = nullptr;
}

void correlate(uint32_t id) {
  const ThreadLog* log = own_log;
  if (id == 0) ids_are_missing = true;
  if (log == nullptr || log->epoch != trace_epoch() || log->depth == 0) return;
  correlations.remember(id, {log->number, log->open[log->depth - 1].number, log->open[0].number});
}

void on_call(void* /*own_data*/, Domain domain, uint32_t id, const CallbackData* data) {
  const bool is_call = domain == Domain::kRuntime || domain == Domain::kDriver;
  if (!is_call || inside_tracer || !cupti_callbacks_on || trace_epoch() == 0) return;
  const KeepErrno keep_errno;
  Binding* binding =
      domain == Domain::kRuntime && id < kMostIds && runtime_bindings[id].function != nullptr
          ? &runtime_bindings[id]
          : nullptr;
  if (data->is_exit != 0) return binding == nullptr ? void() : end_runtime_call(*binding, *data);
  const InsideTracer inside;
  if (binding != nullptr) begin_runtime_call(*binding, *data, caller_registers());
  if (binding == nullptr || binding->function->launches || binding->function->copies)
    correlate(data->correlation_id);
}

void enable_callbacks(const Library& library, Subscriber subscriber) {
  const Runtimes runtimes = survey_runtimes();
  cupti_callbacks_on = true;
  for (uint32_t id = 1; id < kMostIds; ++id) {
    const char* name = nullptr;
    if (library.get_callback_name(Domain::kDriver, id, &name) == 0 && name != nullptr &&
        starts_work(name))
      library.enable_callback(1, subscriber, Domain::kDriver, id);
    if (library.get_callback_name(Domain::kRuntime, id, &name) != 0 || name == nullptr) continue;
    const FunctionInfo* line =
        runtimes.is_shared && is_frequent_query(name) ? nullptr : line_for(name);
    if (line != nullptr) {
      Binding& binding = runtime_bindings[id];
      binding.function = line;
      binding.release = runtimes.has_old_statuses
                            ? kRenumberedIn - 1
                            : std::clamp(line->last_release, kRenumberedIn, kNewestRelease);
    }
    if (line != nullptr || starts_work(name))
      library.enable_callback(1, subscriber, Domain::kRuntime, id);
  }
}

}  // namespace

void start_cupti() {
  if (cupti_setting())
    cupti::start({on_call, enable_callbacks, [] { wait_for_context(); }, activity_setting()});
}

}  // namespace gputrace::preload
