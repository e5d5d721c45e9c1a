// A stand-in for a driver that refuses a call: a layer that follows CL/cl_layer.h and sits between
// the loader and a real driver. Load it with OPENCL_LAYERS=path/to/libfailing_layer.so.
//
//   FAIL_FUNCTION=clCreateKernel  the function to fail; the driver never sees a failed call
//   FAIL_STATUS=-5                the status to give (default -5); clSVMAlloc just returns null
//   FAIL_KERNEL=name              only calls that create or are given this kernel
//   FAIL_NTH=3                    only the third of the calls that match (default: all of them)
//   FAIL_LOG=path                 appends "function nth status site kernel" for each failed call
//   SEEN_LOG=path                 appends a line for each call that matches, failed or not
//   KERNEL_GROUP_LIMIT=32         as on a small GPU, no kernel may have more work-items in a group,
//                                 whatever the device says; larger launches get -54
//   COUNT_LOG=path                at exit, writes "function count" for each function called
//   SITE_LOG=path                 at exit, writes "function site" for each call site of each
//
// A site is "module+offset" in the program, and is the same whether or not the program is traced.
#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace {

cl_icd_dispatch driver;
cl_icd_dispatch layer;

const char* setting(const char* name, const char* fallback = nullptr) {
  const char* value = std::getenv(name);
  return value && *value ? value : fallback;
}

const char* const kFailFunction = setting("FAIL_FUNCTION", "");
const char* const kFailKernel = setting("FAIL_KERNEL");
const char* const kFailLog = setting("FAIL_LOG");
const char* const kSeenLog = setting("SEEN_LOG");
const char* const kCountLog = setting("COUNT_LOG");
const char* const kSiteLog = setting("SITE_LOG");
const cl_int kFailStatus = std::atoi(setting("FAIL_STATUS", "-5"));
const long kFailNth = std::atol(setting("FAIL_NTH", "0"));
const size_t kGroupLimit = std::strtoul(setting("KERNEL_GROUP_LIMIT", "0"), nullptr, 10);

// Never destroyed, because programs make calls from their exit handlers.
std::set<std::string>& sites = *new std::set<std::string>;
std::mutex sites_lock;

// The innermost frame that is not this layer's, the loader's or the recorder's.
std::string call_site() {
  void* frames[32];
  const int count = backtrace(frames, std::size(frames));
  for (int i = 0; i < count; i++) {
    Dl_info module;
    if (!dladdr(frames[i], &module)) break;
    const std::string_view path = module.dli_fname;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (name.starts_with("libfailing_layer.") || name.starts_with("libOpenCL.") ||
        name.starts_with("libgputrace.")) {
      continue;
    }
    const auto offset = static_cast<char*>(frames[i]) - static_cast<char*>(module.dli_fbase);
    return std::string(name) + '+' + std::to_string(offset);
  }
  return "unknown";
}

void note_site(const char* function) {
  const std::string site = call_site();
  const std::lock_guard lock(sites_lock);
  sites.insert(function + (' ' + site));
}

std::string name_of(cl_kernel kernel) {
  size_t size_bytes = 0;
  if (driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, nullptr, &size_bytes) != 0) {
    return "";
  }
  std::string name(size_bytes, '\0');
  driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size_bytes, name.data(), nullptr);
  return name.substr(0, name.find('\0'));
}

// The name of the kernel that a call creates or is given; empty if there is none.
template <typename Result, typename... Args>
std::string kernel_of(Args... args) {
  std::string name;
  [[maybe_unused]] auto look_at = [&]<typename Arg>([[maybe_unused]] Arg arg) {
    if constexpr (std::is_same_v<Arg, cl_kernel>) {
      name = name_of(arg);
    } else if constexpr (std::is_same_v<Arg, const char*> && std::is_same_v<Result, cl_kernel>) {
      if (arg) name = arg;
    }
  };
  (look_at(args), ...);
  return name;
}

// Decides the fate of a call to the chosen function.
bool should_fail(const std::string& kernel) {
  static std::atomic<long> matches;
  if (kFailKernel && kernel != kFailKernel) return false;
  const long nth = ++matches;
  if (FILE* log = kSeenLog ? std::fopen(kSeenLog, "ae") : nullptr) {
    std::fprintf(log, "%ld\n", nth);
    std::fclose(log);
  }
  if (kFailNth != 0 && nth != kFailNth) return false;
  if (FILE* log = kFailLog ? std::fopen(kFailLog, "ae") : nullptr) {
    std::fprintf(log, "%s %ld %d %s %s\n", kFailFunction, nth, kFailStatus, call_site().c_str(),
                 kernel.empty() ? "-" : kernel.c_str());
    std::fclose(log);
  }
  return true;
}

// A status is either the result or comes back through the last parameter.
template <typename Result, typename... Args>
Result refuse([[maybe_unused]] Args... args) {
  if constexpr (std::is_same_v<Result, cl_int>) {
    return kFailStatus;
  } else {
    [[maybe_unused]] auto last = std::get<sizeof...(Args) - 1>(std::tuple(args...));
    if constexpr (std::is_same_v<decltype(last), cl_int*>) {
      if (last) *last = kFailStatus;
    }
    return nullptr;
  }
}

template <auto Entry>
struct Interceptor;

template <typename Result, typename... Args, Result (*cl_icd_dispatch::*Entry)(Args...)>
struct Interceptor<Entry> {
  static inline std::atomic<long> calls;
  static inline const char* function;
  static inline bool chosen;

  static Result call(Args... args) {
    ++calls;
    if (kSiteLog) note_site(function);
    if (chosen && should_fail(kernel_of<Result>(args...))) return refuse<Result>(args...);
    return (driver.*Entry)(args...);
  }

  static void install(const char* name) {
    function = name;
    chosen = std::strcmp(name, kFailFunction) == 0;
    if (driver.*Entry) layer.*Entry = call;
  }

  static void write_count(FILE* log, const char* name) {
    if (calls > 0) std::fprintf(log, "%s %ld\n", name, calls.load());
  }
};

cl_int limited_launch(cl_command_queue queue, cl_kernel kernel, cl_uint work_dim,
                      const size_t* offset, const size_t* global, const size_t* local,
                      cl_uint num_events, const cl_event* wait_list, cl_event* event) {
  size_t items = 1;
  for (cl_uint i = 0; local && i < work_dim; i++) items *= local[i];
  if (items > kGroupLimit) return CL_INVALID_WORK_GROUP_SIZE;
  return Interceptor<&cl_icd_dispatch::clEnqueueNDRangeKernel>::call(
      queue, kernel, work_dim, offset, global, local, num_events, wait_list, event);
}

cl_int limited_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                          size_t size, void* value, size_t* size_ret) {
  const cl_int status = Interceptor<&cl_icd_dispatch::clGetKernelWorkGroupInfo>::call(
      kernel, device, name, size, value, size_ret);
  if (status == CL_SUCCESS && name == CL_KERNEL_WORK_GROUP_SIZE && value)
    std::memcpy(value, &kGroupLimit, sizeof kGroupLimit);
  return status;
}

[[gnu::destructor]] void write_counts() {
  FILE* log = kCountLog ? std::fopen(kCountLog, "we") : nullptr;
  if (!log) return;
#define CORE_FUNCTION(name) Interceptor<&cl_icd_dispatch::name>::write_count(log, #name);
#include "core_functions.inc"
#undef CORE_FUNCTION
  std::fclose(log);
}

[[gnu::destructor]] void write_sites() {
  FILE* log = kSiteLog ? std::fopen(kSiteLog, "we") : nullptr;
  if (!log) return;
  const std::lock_guard lock(sites_lock);
  for (const std::string& site : sites) std::fprintf(log, "%s\n", site.c_str());
  std::fclose(log);
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  if (param_value && param_value_size < sizeof version) return CL_INVALID_VALUE;
  if (param_value) std::memcpy(param_value, &version, sizeof version);
  if (param_value_size_ret) *param_value_size_ret = sizeof version;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                   cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret) return CL_INVALID_VALUE;
  // An older loader has a shorter table than the header's.
  constexpr cl_uint kKnownEntries = sizeof driver / sizeof(void*);
  *num_entries_ret = num_entries < kKnownEntries ? num_entries : kKnownEntries;
  std::memcpy(&driver, target_dispatch, *num_entries_ret * sizeof(void*));
  layer = driver;
#define CORE_FUNCTION(name) Interceptor<&cl_icd_dispatch::name>::install(#name);
#include "core_functions.inc"
#undef CORE_FUNCTION
  if (kGroupLimit != 0) {
    layer.clEnqueueNDRangeKernel = limited_launch;
    layer.clGetKernelWorkGroupInfo = limited_group_info;
  }
  *layer_dispatch_ret = &layer;
  return CL_SUCCESS;
}
