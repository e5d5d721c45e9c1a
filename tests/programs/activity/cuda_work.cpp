// Work for the stand-in runtime, where a kernel with "fault" in its name faults.
//
//   cuda_work STEP...    does each in turn, printing the statuses
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <semaphore>
#include <string>
#include <thread>

// NOLINTNEXTLINE(bugprone-reserved-identifier): it is what nvcc's code calls.
extern "C" void __cudaRegisterFunction(void* binary, const void* stub, const char* device_name,
                                       const char* name, int, void*, void*, void*, void*, void*);

namespace {

constexpr size_t kBytes = 4096;
const char kScale[] = "_Z5scalePfi";
const char kShift[] = "_Z5shiftPfi";
const char kFaulty[] = "_Z13faulty_lookupPfi";

const char kCollective[] = "_Z17ncclDevKernel_SumPfi";

void* buffer;
char host[kBytes];

void show(const char* what, int status) { std::printf("%s %d\n", what, status); }

[[gnu::always_inline]] inline int launch(const char* kernel, cudaStream_t stream = nullptr) {
  void* data = buffer;
  int count = 1024;
  void* arguments[] = {static_cast<void*>(&data), &count};
  return cudaLaunchKernel(kernel, dim3(4), dim3(256), arguments, 0, stream);
}

void launch_faulty() {
  show("faulty", launch(kFaulty));  // culprit
}

void capture() {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  show("captured", launch(kScale, stream));
  show("capture", cudaStreamEndCapture(stream, &graph));
}

// A graph is captured, and replayed once its capture has been overwritten in a small trace.
void replay_much_later() {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launch(kFaulty, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph, 0);
  for (int call = 0; call < 200'000; ++call) cudaPeekAtLastError();
  cudaGraphLaunch(runnable, stream);
  show("replay", cudaStreamSynchronize(stream));
}

// A fill races with a copy, in the part of a run that a page leaves out.
void race_in_a_long_run() {
  cudaStream_t streams[2] = {};
  void* copy = nullptr;
  for (cudaStream_t& stream : streams) cudaStreamCreate(&stream);
  cudaMalloc(&copy, kBytes);
  for (int call = 0; call < 30'000; ++call) cudaPeekAtLastError();
  cudaMemcpyAsync(copy, buffer, kBytes, cudaMemcpyDeviceToDevice, streams[0]);
  cudaMemsetAsync(buffer, 0, kBytes, streams[1]);
  cudaDeviceSynchronize();
  for (int call = 0; call < 110'000; ++call) cudaPeekAtLastError();
}

void add_condition() {
  cudaGraph_t graph = nullptr;
  cudaGraphConditionalHandle condition = 0;
  cudaGraphCreate(&graph, 0);
  show("condition", cudaGraphConditionalHandleCreate(&condition, graph));
}

// The host function returns only once the program has launched another kernel.
void launch_while_host_is_awaited() {
  static std::binary_semaphore has_launched(0);
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaLaunchHostFunc(stream, [](void*) { has_launched.acquire(); }, nullptr);
  // A wait for another GPU says nothing of this one.
  if (cudaSetDevice(1) == cudaSuccess) cudaDeviceSynchronize();
  cudaSetDevice(0);
  show("beside", launch(kShift));
  has_launched.release();
  cudaStreamSynchronize(stream);
}

void call_host_and_go_on() {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  cudaLaunchHostFunc(stream, [](void*) {}, nullptr);
}

void fork_and_wait() {
  std::fflush(stdout);
  if (fork() == 0) std::exit(0);
  int status = 0;
  wait(&status);
  show("child", status);
}

void call_in(const char* library, void (*work)()) {
  reinterpret_cast<void (*)(void (*)())>(dlsym(dlopen(library, RTLD_NOW), "call_back"))(work);
}

// A profiler such as PyTorch's: it subscribes, and counts the kernels that it is told of.
void* profilers_cupti;
int profiled_kernels;

#define CUPTI(function) reinterpret_cast<decltype(&(function))>(dlsym(profilers_cupti, #function))

void start_profiler() {
  profilers_cupti = dlopen(std::getenv("PROFILERS_CUPTI"), RTLD_NOW);
  CUpti_SubscriberHandle subscriber = nullptr;
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  show("subscribe", CUPTI(cuptiSubscribe)(&subscriber, ignore, nullptr));
  const auto request = [](uint8_t** place, size_t* size_bytes, size_t*) {
    *place = static_cast<uint8_t*>(std::malloc(*size_bytes = 65536));
  };
  const auto complete = [](CUcontext, uint32_t, uint8_t* records, size_t, size_t used_bytes) {
    for (CUpti_Activity* record = nullptr;
         CUPTI(cuptiActivityGetNextRecord)(records, used_bytes, &record) == CUPTI_SUCCESS;)
      ++profiled_kernels;
    std::free(records);
  };
  CUPTI(cuptiActivityRegisterCallbacks)(request, complete);
  show("enable", CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

void show_cuptis_buffers() {
  profilers_cupti = dlopen(std::getenv("PROFILERS_CUPTI"), RTLD_NOW);
  for (const auto attribute : {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT,
                               CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED}) {
    size_t value = 0;
    size_t size_bytes = sizeof value;
    CUPTI(cuptiActivityGetAttribute)(attribute, &size_bytes, &value);
    show("buffers", static_cast<int>(value));
  }
}

void stop_profiler() {
  CUPTI(cuptiActivityFlushAll)(0);
  show("profiled", profiled_kernels);
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* kernel : {kScale, kShift, kFaulty, kCollective})
    __cudaRegisterFunction(nullptr, kernel, kernel, kernel, -1, {}, {}, {}, {}, {});
  const std::map<std::string, std::function<void()>> steps = {
      {"allocate", [] { show("allocate", cudaMalloc(&buffer, kBytes)); }},
      {"too-much", [] { show("too-much", cudaMalloc(&buffer, size_t{1} << 40U)); }},
      {"free", [] { show("free", cudaFree(buffer)); }},
      {"upload", [] { show("upload", cudaMemcpy(buffer, host, kBytes, cudaMemcpyHostToDevice)); }},
      {"read", [] { show("read", cudaMemcpy(host, buffer, kBytes, cudaMemcpyDeviceToHost)); }},
      {"clear", [] { show("clear", cudaMemset(buffer, 0, kBytes)); }},
      {"wait", [] { show("wait", cudaDeviceSynchronize()); }},
      {"last-error", [] { show("last-error", cudaGetLastError()); }},
      {"scale", [] { show("scale", launch(kScale)); }},
      {"shift", [] { show("shift", launch(kShift)); }},
      {"faulty", launch_faulty},
      {"faulty-thread", [] { std::thread(launch_faulty).join(); }},
      {"capture", capture},
      {"replay-much-later", replay_much_later},
      {"race", race_in_a_long_run},
      {"condition", add_condition},
      {"update", [] { cudaGraphExecUpdate(nullptr, nullptr, nullptr); }},
      {"await-host", launch_while_host_is_awaited},
      {"call-host", call_host_and_go_on},
      {"collective", [] { show("collective", launch(kCollective)); }},
      {"library-collective",
       [] { call_in(std::getenv("LIBRARY"), [] { show("collective", launch(kShift)); }); }},
      {"load", [] { call_in(std::getenv("LIBRARY"), [] {}); }},
      {"buffers", show_cuptis_buffers},
      {"fork", fork_and_wait},
      {"profile", start_profiler},
      {"profiled", stop_profiler},
      {"await-line", [] { std::fflush(stdout), std::getchar(); }},
      {"fail", [] { std::exit(1); }},
  };
  for (int index = 1; index < argc; ++index) steps.at(argv[index])();
  return 0;
}
