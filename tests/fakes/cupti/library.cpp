// A stand-in for CUPTI, following the headers of CUDA 13.0, on the stand-in driver. It has one
// subscriber, gives records only when flushed, and gives unfinished ones only when forced. Work
// that waits in the driver has no record until it ends.
//
//   FAKE_CUPTI_VERSION=130001  what cuptiGetVersion says
//   FAKE_CUPTI_STATUS=15       what cuptiSubscribe fails with
//   FAKE_CUPTI_SAYS_GOODBYE=1  an exit handler prints a line, as the real one's join its threads
//   FAKE_CUPTI_KEEPS=2          how many records it keeps between flushes; it drops the rest
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "../driver/observer.h"

namespace {

using fake_cuda::Work;

struct Function {
  CUpti_CallbackDomain domain;
  CUpti_CallbackId id;
  const char* name;
};

#define RUNTIME(name) {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, #name}
#define DRIVER(name) {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name}
const Function kFunctions[] = {
    RUNTIME(cudaThreadExit_v3020),
    RUNTIME(cudaMalloc_v3020),
    RUNTIME(cudaFree_v3020),
    RUNTIME(cudaMemcpy_v3020),
    RUNTIME(cudaMemset_v3020),
    RUNTIME(cudaLaunchKernel_v7000),
    RUNTIME(cudaDeviceSynchronize_v3020),
    RUNTIME(cudaGraphExecUpdate_v10020),

    DRIVER(cuLaunchKernel),
    DRIVER(cuMemcpyHtoD_v2),
    DRIVER(cuMemcpyDtoH_v2),
    DRIVER(cuMemcpyDtoDAsync_v2),
    DRIVER(cuMemsetD8_v2),
    DRIVER(cuMemsetD8Async),
};

struct Record {
  CUpti_ActivityKind kind;
  size_t size_bytes;
  const char* kernel;
  uint32_t correlation_id;
  uint64_t start_ns;  // Zero if it has not finished.
};

struct State {
  std::recursive_mutex mutex;
  CUpti_CallbackFunc callback = nullptr;
  void* user_data = nullptr;
  std::set<const Function*> wanted;
  std::set<CUpti_ActivityKind> kinds;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::vector<Record> records;
  std::set<std::string> names;
  size_t dropped = 0;
  uint32_t last_correlation_id = 0;
  bool is_attached = false;
  std::map<CUpti_ActivityAttribute, size_t> attributes = {
      {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, 250}};
};

// Never destroyed, because clients flush from their exit handlers.
State& state = *new State;
// A runtime call and the driver calls inside it share one id.
thread_local uint32_t correlation_id;
thread_local int depth;

unsigned long setting(const char* name, unsigned long fallback) {
  const char* value = std::getenv(name);
  return value && *value ? std::strtoul(value, nullptr, 10) : fallback;
}

uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

const Function* find(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  for (const Function& function : kFunctions) {
    if (function.domain == domain && function.id == id) return &function;
  }
  return nullptr;
}

const Function* find(const fake_cuda::ApiEvent& event) {
  const std::string name = event.function;
  for (const Function& function : kFunctions) {
    if (event.is_runtime ? std::string_view(function.name).starts_with(name + "_v")
                         : function.name == name)
      return &function;
  }
  return nullptr;
}

void on_call(const fake_cuda::ApiEvent& event) {
  const Function* function = find(event);
  // The call that started the driver began before CUPTI was there.
  if (!function || (event.is_exit && depth == 0)) return;
  std::unique_lock lock(state.mutex);
  if (!event.is_exit && depth == 0) correlation_id = ++state.last_correlation_id;
  depth += event.is_exit ? -1 : 1;
  const CUpti_CallbackFunc callback = state.wanted.contains(function) ? state.callback : nullptr;
  lock.unlock();
  int status = event.status;
  CUpti_CallbackData data{};
  data.callbackSite = event.is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER;
  data.functionName = event.function;
  data.functionParams = event.parameters;
  data.functionReturnValue = event.is_exit ? &status : nullptr;
  data.symbolName = event.kernel;
  data.correlationId = correlation_id;
  if (callback) callback(state.user_data, function->domain, function->id, &data);
}

void on_work(const Work& work) {
  const std::lock_guard lock(state.mutex);
  const CUpti_ActivityKind kind = work.kind == Work::Kind::kKernel
                                      ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
                                  : work.kind == Work::Kind::kCopy ? CUPTI_ACTIVITY_KIND_MEMCPY
                                                                   : CUPTI_ACTIVITY_KIND_MEMSET;
  if (!state.kinds.contains(kind)) return;
  if (state.records.size() >= setting("FAKE_CUPTI_KEEPS", 10'000)) {
    ++state.dropped;
    return;
  }
  const char* name = work.kernel ? state.names.insert(work.kernel).first->c_str() : nullptr;
  state.records.push_back({kind, work.size_bytes, name, work.call ? work.call : correlation_id,
                           work.has_finished ? now_ns() : 0});
}

const fake_cuda::Observer kObserver{on_call, on_work, [] { return correlation_id; }};

bool attach() { return state.is_attached = state.is_attached || stand_in_attach(&kObserver); }

template <class Layout>
Layout fill(const Record& record) {
  Layout filled{};
  filled.kind = record.kind;
  filled.start = record.start_ns;
  filled.end = record.start_ns == 0 ? 0 : record.start_ns + 1000;
  filled.streamId = 7;
  filled.correlationId = record.correlation_id;
  if constexpr (requires { filled.bytes; }) filled.bytes = record.size_bytes;
  if constexpr (requires { filled.name; }) filled.name = record.kernel;
  return filled;
}

// Calls `use` with the record in the layout of its kind.
template <class Use>
void with_layout(const Record& record, Use use) {
  if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) return use(fill<CUpti_ActivityMemcpy6>(record));
  if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) return use(fill<CUpti_ActivityMemset4>(record));
  use(fill<CUpti_ActivityKernel10>(record));
}

}  // namespace

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = setting("FAKE_CUPTI_VERSION", CUPTI_API_VERSION);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  *timestamp = now_ns();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* user_data) {
  const std::lock_guard lock(state.mutex);
  if (const auto status = setting("FAKE_CUPTI_STATUS", 0)) return static_cast<CUptiResult>(status);
  if (state.callback || !attach()) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (setting("FAKE_CUPTI_SAYS_GOODBYE", 0)) std::atexit([] { std::puts("goodbye"); });
  state.callback = callback;
  state.user_data = user_data;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  const std::lock_guard lock(state.mutex);
  state.callback = nullptr;
  state.wanted.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  const std::lock_guard lock(state.mutex);
  if (state.is_attached) stand_in_attach(nullptr);
  state.is_attached = false;
  return cuptiUnsubscribe(nullptr);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  const Function* function = find(domain, id);
  if (!function) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = function->name;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const std::lock_guard lock(state.mutex);
  state.wanted.erase(find(domain, id));
  if (enable) state.wanted.insert(find(domain, id));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(state.mutex);
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t* size_bytes,
                                      void* value) {
  const std::lock_guard lock(state.mutex);
  std::memcpy(value, &state.attributes[attribute], *size_bytes);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size_bytes,
                                      void* value) {
  const std::lock_guard lock(state.mutex);
  std::memcpy(&state.attributes[attribute], value, *size_bytes);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(state.mutex);
  if (!attach()) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.kinds.insert(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(state.mutex);
  state.kinds.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  const std::lock_guard lock(state.mutex);
  if (!state.request) return CUPTI_ERROR_INVALID_OPERATION;
  for (const Record& record : state.records) {
    if (record.start_ns == 0 && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
  }
  if (state.records.empty()) return CUPTI_SUCCESS;
  uint8_t* buffer = nullptr;
  size_t size_bytes = 0;
  size_t most_records = 0;
  size_t used_bytes = 0;
  state.request(&buffer, &size_bytes, &most_records);
  for (const Record& record : state.records) {
    with_layout(record, [&](const auto& filled) {
      if (used_bytes + sizeof filled > size_bytes) return void(++state.dropped);
      std::memcpy(buffer + used_bytes, &filled, sizeof filled);
      used_bytes += sizeof filled;
    });
  }
  state.records.clear();
  if (buffer) state.complete(nullptr, 0, buffer, size_bytes, used_bytes);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used_bytes,
                                       CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) : buffer;
  if (*record)
    with_layout({(*record)->kind, 0, nullptr, 0, 0}, [&](auto filled) { next += sizeof filled; });
  if (next >= buffer + used_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/,
                                              size_t* dropped) {
  const std::lock_guard lock(state.mutex);
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}
