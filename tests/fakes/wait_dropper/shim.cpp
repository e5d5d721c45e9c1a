// Takes one wait out of an OpenCL program, as if its author had forgotten it. A layer lies behind
// gputrace, which would still see the wait, so this is preloaded ahead of it:
// LD_PRELOAD=libwait_dropper.so:libgputrace.so. It reaches only programs that link OpenCL.
//
//   WAIT_LOG=path   appends a line for each thing that bears on order; tests/races/oracle.py reads
//   it DROP_WAIT=name  drops that wait every time. The log's "wait" lines give the names, which are
//                   "function:part:call site"
//   WATCH_KERNELS=1 runs each kernel alone, and logs which of its buffers changed
//   LATE_VENDOR=s   the device's vendor, once a queue exists. OpenMM makes a second queue only for
//                   NVIDIA, and has chosen its kernels by then
//
// Its own queries go straight to the driver, so they are in no trace.
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace {

// Every parameter of these functions is an integer or a pointer, so one signature forwards them
// all. Words past a function's last parameter, and the upper half of a cl_uint, are junk.
using Word = uintptr_t;
using Arguments = std::array<Word, 14>;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
                          Word, Word);

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Never destroyed, because programs make calls from their exit handlers.
struct State {
  std::mutex lock;
  std::set<Word> buffers;
  std::map<Word, std::map<cl_uint, Word>> buffers_of_kernels;
  std::atomic<bool> has_queue;
};
State& state = *new State;

template <typename T>
T as(Word word) {
  return reinterpret_cast<T>(word);  // NOLINT(performance-no-int-to-ptr)
}

const cl_icd_dispatch& driver_of(Word object) { return **as<const cl_icd_dispatch**>(object); }

// gputrace answers dlsym with its wrappers.
Word forward(const char* name, const Arguments& arguments) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  return std::apply(reinterpret_cast<Function>(dlsym(loader, name)), arguments);
}

void log(const std::string& line) {
  static const int file =
      open(setting("WAIT_LOG").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0 && write(file, (line + '\n').data(), line.size() + 1) < 0) std::abort();
}

template <typename Words>
std::string joined(const Words& words) {
  std::string text;
  for (const Word word : words) text += ' ' + std::to_string(word);
  return text;
}

template <typename Result, typename... Args>
Result python(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_DEFAULT, name))(args...);
}

// Every line of Python has the same native stack.
std::string python_lines() {
  static const bool has_python = dlsym(RTLD_DEFAULT, "PyFrame_GetBack") != nullptr;
  if (!has_python || python<int>("Py_IsInitialized") == 0) return "";
  std::string lines;
  const int held = python<int>("PyGILState_Ensure");
  void* frame = python<void*>("PyEval_GetFrame");
  for (int depth = 0; frame != nullptr && depth < 2; ++depth) {
    lines += '.' + std::to_string(python<int>("PyFrame_GetLineNumber", frame));
    frame = python<void*>("PyFrame_GetBack", frame);
    python<void>("Py_DecRef", frame);  // The running frame keeps it alive.
  }
  python<void>("PyGILState_Release", held);
  return lines;
}

// The program's three innermost frames, since many waits share a wrapper. The same in every run.
std::string call_site() {
  std::array<void*, 12> frames{};
  const int count = backtrace(frames.data(), frames.size());
  std::string site;
  for (int index = 0, taken = 0; index < count && taken < 3; ++index) {
    Dl_info module;
    if (dladdr(frames[index], &module) == 0) break;
    if (std::strstr(module.dli_fname, "libwait_dropper") != nullptr) continue;
    site += (taken++ == 0 ? "" : "-") + std::to_string(static_cast<char*>(frames[index]) -
                                                       static_cast<char*>(module.dli_fbase));
  }
  return site + python_lines();
}

bool drops(const std::string& function, const std::string& part) {
  const std::string name = function + ':' + part + ':' + call_site();
  log("wait " + name);
  return name == setting("DROP_WAIT");
}

std::map<cl_uint, Word> buffers_of(Word kernel) {
  const std::lock_guard lock(state.lock);
  return state.buffers_of_kernels[kernel];
}

std::string name_of(Word kernel) {
  std::array<char, 512> name{"?"};
  driver_of(kernel).clGetKernelInfo(as<cl_kernel>(kernel), CL_KERNEL_FUNCTION_NAME, name.size(),
                                    name.data(), nullptr);
  return name.data();
}

// Of each of a kernel's buffers, once the events and the queue's work are done.
std::map<cl_uint, std::string> contents(Word queue, Word kernel, const std::vector<Word>& events) {
  const cl_icd_dispatch& driver = driver_of(queue);
  for (const Word event : events) driver.clWaitForEvents(1, std::array{as<cl_event>(event)}.data());
  driver.clFinish(as<cl_command_queue>(queue));
  std::map<cl_uint, std::string> all;
  for (const auto& [index, buffer] : buffers_of(kernel)) {
    size_t size = 0;
    driver.clGetMemObjectInfo(as<cl_mem>(buffer), CL_MEM_SIZE, sizeof size, &size, nullptr);
    all[index].resize(size);
    driver.clEnqueueReadBuffer(as<cl_command_queue>(queue), as<cl_mem>(buffer), CL_TRUE, 0, size,
                               all[index].data(), 0, nullptr, nullptr);
  }
  return all;
}

// `list` is the position of the count of events, which the events and the new event follow, and
// `flag` that of the blocking flag. Zero means that the function has none.
Word enqueue(std::string function, Arguments arguments, size_t list, size_t flag = 0) {
  std::vector<Word> events;
  std::set<Word> listed;  // pyopencl lists many events twice.
  for (cl_uint index = 0; list != 0 && index < cl_uint(arguments[list]); ++index) {
    const Word event = as<const Word*>(arguments[list + 1])[index];
    if (listed.insert(event).second && !drops(function, "event" + std::to_string(listed.size())))
      events.push_back(event);
  }
  if (flag != 0 && cl_bool(arguments[flag]) && drops(function, "blocking")) arguments[flag] = 0;
  const bool is_barrier = function.starts_with("clEnqueueBarrier");
  if (is_barrier && drops(function, "barrier")) {
    if (list == 0) return CL_SUCCESS;
    function = "clEnqueueMarkerWithWaitList";
  }
  if (list != 0) {
    arguments[list] = events.size();
    arguments[list + 1] = events.empty() ? 0 : reinterpret_cast<Word>(events.data());
  }
  if (events.empty() && function == "clEnqueueWaitForEvents") return CL_SUCCESS;

  const bool is_launch = function == "clEnqueueNDRangeKernel" || function == "clEnqueueTask";
  const bool watches = is_launch && !setting("WATCH_KERNELS").empty();
  std::map<cl_uint, std::string> before;
  if (watches) before = contents(arguments[0], arguments[1], events);
  const Word result = forward(function.c_str(), arguments);
  if (function.starts_with("clEnqueueMap") ? result == 0 : cl_int(result) != 0) return result;
  if (watches) {
    for (const auto& [index, bytes] : contents(arguments[0], arguments[1], {})) {
      if (bytes != before[index])
        log("changed " + name_of(arguments[1]) + joined(std::array{index}));
    }
  }

  const Word* event =
      as<const Word*>(function == "clEnqueueMarker"                       ? arguments[1]
                      : list == 0 || function == "clEnqueueWaitForEvents" ? 0
                                                                          : arguments[list + 2]);
  const Word blocks = flag != 0 && cl_bool(arguments[flag]) != 0;
  std::string line = "command " + function + ' ' + (is_launch ? name_of(arguments[1]) : "-") +
                     joined(std::array{event ? *event : 0, blocks, result}) + " |" +
                     joined(arguments) + " |" + joined(events) + " |";
  if (is_launch) {
    for (const auto& [index, buffer] : buffers_of(arguments[1]))
      line += joined(std::array<Word, 2>{index, buffer});
  }
  log(line);
  return result;
}

Word finish(const char* function, const Arguments& arguments) {
  if (drops(function, "call")) return CL_SUCCESS;
  const Word result = forward(function, arguments);
  log("finished" + joined(std::array{arguments[0]}));
  return result;
}

Word wait_for_events(const char* function, const Arguments& arguments) {
  if (drops(function, "call")) return CL_SUCCESS;
  const Word* first = as<const Word*>(arguments[1]);
  const Word result = forward(function, arguments);
  log("completed" + joined(std::vector(first, first + cl_uint(arguments[0]))));
  return result;
}

// A poll that is dropped says at once that the work is done.
Word event_info(const char* function, const Arguments& arguments) {
  auto* status = as<cl_int*>(arguments[3]);
  if (cl_uint(arguments[1]) != CL_EVENT_COMMAND_EXECUTION_STATUS || status == nullptr)
    return forward(function, arguments);
  if (drops(function, "poll")) {
    *status = CL_COMPLETE;
    if (arguments[4] != 0) *as<size_t*>(arguments[4]) = sizeof *status;
    return CL_SUCCESS;
  }
  const Word result = forward(function, arguments);
  if (*status == CL_COMPLETE) log("completed" + joined(std::array{arguments[0]}));
  return result;
}

// Only finished work has its times.
Word profiling_info(const char* function, const Arguments& arguments) {
  const Word result = forward(function, arguments);
  if (cl_int(result) == CL_SUCCESS) log("completed" + joined(std::array{arguments[0]}));
  return result;
}

void call_back(cl_event event, cl_int status, void* data) {
  const Arguments arguments = *static_cast<Arguments*>(data);
  delete static_cast<Arguments*>(data);
  if (status == CL_COMPLETE) log("completed" + joined(std::array{arguments[0]}));
  as<decltype(&call_back)>(arguments[2])(event, status, as<void*>(arguments[3]));
}

Word set_callback(const char* function, const Arguments& arguments) {
  return forward(function, {arguments[0], arguments[1], reinterpret_cast<Word>(call_back),
                            reinterpret_cast<Word>(new Arguments(arguments))});
}

Word set_user_event(const char* function, const Arguments& arguments) {
  log("signalled" + joined(std::array{arguments[0]}));
  return forward(function, arguments);
}

Word create_user_event(const char* function, const Arguments& arguments) {
  const Word event = forward(function, arguments);
  log("user_event" + joined(std::array{event}));
  return event;
}

Word create_queue(const char* function, const Arguments& arguments) {
  const Word queue = forward(function, arguments);
  if (queue == 0) return 0;
  cl_command_queue_properties properties = 0;
  driver_of(queue).clGetCommandQueueInfo(as<cl_command_queue>(queue), CL_QUEUE_PROPERTIES,
                                         sizeof properties, &properties, nullptr);
  log("queue" + joined(std::array{queue, properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}));
  state.has_queue = true;
  return queue;
}

Word create_buffer(const char* function, const Arguments& arguments) {
  const Word buffer = forward(function, arguments);
  if (buffer == 0) return 0;
  const auto ask = [&](cl_mem_info name) {
    Word value = 0;
    driver_of(buffer).clGetMemObjectInfo(as<cl_mem>(buffer), name, sizeof value, &value, nullptr);
    return value;
  };
  log("buffer" + joined(std::array{buffer, ask(CL_MEM_ASSOCIATED_MEMOBJECT), ask(CL_MEM_OFFSET),
                                   ask(CL_MEM_SIZE)}));
  const std::lock_guard lock(state.lock);
  state.buffers.insert(buffer);
  return buffer;
}

Word create_kernel(const char* function, const Arguments& arguments) {
  const Word kernel = forward(function, arguments);
  const std::lock_guard lock(state.lock);
  state.buffers_of_kernels.erase(kernel);
  return kernel;
}

Word set_argument(const char* function, const Arguments& arguments) {
  Word value = 0;
  if (arguments[2] == sizeof value && arguments[3] != 0)
    std::memcpy(&value, as<const void*>(arguments[3]), sizeof value);
  const Word result = forward(function, arguments);
  const std::lock_guard lock(state.lock);
  auto& buffers = state.buffers_of_kernels[arguments[0]];
  buffers.erase(cl_uint(arguments[1]));
  if (state.buffers.contains(value)) buffers[cl_uint(arguments[1])] = value;
  return result;
}

Word device_info(const char* function, const Arguments& arguments) {
  const std::string vendor = setting("LATE_VENDOR");
  if (cl_uint(arguments[1]) != CL_DEVICE_VENDOR || vendor.empty() || !state.has_queue)
    return forward(function, arguments);
  if (arguments[2] > vendor.size())
    as<char*>(arguments[3])[vendor.copy(as<char*>(arguments[3]), vendor.size())] = '\0';
  if (arguments[4] != 0) *as<size_t*>(arguments[4]) = vendor.size() + 1;
  return CL_SUCCESS;
}

}  // namespace

#define SHIM(name, handler, ...)                                                                   \
  Word shim_##name(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,   \
                   Word) asm(#name);                                                               \
  Word shim_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
                   Word k, Word l, Word m, Word n) {                                               \
    return handler(#name, {a, b, c, d, e, f, g, h, i, j, k, l, m, n} __VA_OPT__(, ) __VA_ARGS__);  \
  }

SHIM(clCreateBuffer, create_buffer)
SHIM(clCreateCommandQueue, create_queue)
SHIM(clCreateCommandQueueWithProperties, create_queue)
SHIM(clCreateKernel, create_kernel)
SHIM(clCreateSubBuffer, create_buffer)
SHIM(clCreateUserEvent, create_user_event)
SHIM(clEnqueueBarrier, enqueue, 0)
SHIM(clEnqueueBarrierWithWaitList, enqueue, 1)
SHIM(clEnqueueCopyBuffer, enqueue, 6)
SHIM(clEnqueueCopyBufferRect, enqueue, 10)
SHIM(clEnqueueFillBuffer, enqueue, 6)
SHIM(clEnqueueMapBuffer, enqueue, 6, 2)
SHIM(clEnqueueMarker, enqueue, 0)
SHIM(clEnqueueMarkerWithWaitList, enqueue, 1)
SHIM(clEnqueueNDRangeKernel, enqueue, 6)
SHIM(clEnqueueReadBuffer, enqueue, 6, 2)
SHIM(clEnqueueReadBufferRect, enqueue, 11, 2)
SHIM(clEnqueueTask, enqueue, 2)
SHIM(clEnqueueUnmapMemObject, enqueue, 3)
SHIM(clEnqueueWaitForEvents, enqueue, 1)
SHIM(clEnqueueWriteBuffer, enqueue, 6, 2)
SHIM(clEnqueueWriteBufferRect, enqueue, 11, 2)
SHIM(clFinish, finish)
SHIM(clGetDeviceInfo, device_info)
SHIM(clGetEventInfo, event_info)
SHIM(clGetEventProfilingInfo, profiling_info)
SHIM(clSetEventCallback, set_callback)
SHIM(clSetKernelArg, set_argument)
SHIM(clSetUserEventStatus, set_user_event)
SHIM(clWaitForEvents, wait_for_events)
