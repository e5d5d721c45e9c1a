// A stand-in for NVIDIA's driver library, following cuda.h and cudaTypedefs.h of CUDA 13.0. Device
// memory is host memory, no kernel runs but store_floats, and work has finished when its call
// returns, unless it is a host function or is held up by a kernel that waits (see backlog.h).
//
//   FAKE_CUDA_DRIVER_VERSION=13000  what cuDriverGetVersion says
//   FAKE_CUDA_DEVICES=1             how many identical devices; with 0, cuInit fails with 100
//   FAKE_CUDA_INIT_STATUS=803       what cuInit fails with
//   FAKE_CUDA_NAME="Stand-in GPU"   their name
//   FAKE_CUDA_CAPABILITY=8.6        their compute capability
//   FAKE_CUDA_MEMORY=8589934592     the bytes that each can allocate
//   FAKE_CUDA_OTHERS_MEMORY=1024    how many of those other processes hold
//   FAKE_CUDA_EVENTS=5000           how many events there is memory for
//   FAKE_CUDA_INTEGRATED=1          they share the host's memory, as a Jetson's GPU does
//   FAKE_CUDA_FAULTING_KERNEL=fault a kernel faults if its symbol has this in it
//   FAKE_CUDA_FAULT_STATUS=700      the error that it leaves in its context
//   FAKE_CUDA_ENDLESS_KERNEL=endless  a kernel never ends if its symbol has this in it
//   FAKE_CUDA_COMPUTE_MODE=3        their compute mode; unless it is 0, they are not available
//   FAKE_CUDA_PCI_BUS=59            the first one's, and the others follow; by default all say 0
//   FAKE_CUDA_HIDE_ADDRESSES=1      cuGetProcAddress gives addresses that are not the exported ones
//   FAKE_CUDA_LOG=path              appends the symbol of every call received, one a line
//
// Of NVIDIA's own variables, cuInit reads CUDA_LAUNCH_BLOCKING=1 and an empty CUDA_VISIBLE_DEVICES.
//
// This file has the state that the functions share, and the steps that every call goes through.
#pragma once

// Makes cuda.h declare every version of a function under its own symbol, with no renaming macros.
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "observer.h"
#include "waiting_kernel.h"

struct CUctx_st {
  CUdevice device = 0;
  unsigned flags = 0;
  bool primary = false;
  int references = 0;  // Dead at zero.
  CUresult sticky_error = CUDA_SUCCESS;
};

namespace fake_cuda {

constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kMaxBlock[3] = {1024, 1024, 64};
constexpr int kMaxGrid[3] = {2147483647, 65535, 65535};
constexpr int kMaxSharedBytes = 49152;

struct Settings {
  int driver_version;
  int devices;
  std::string name;
  int major;
  int minor;
  size_t memory_bytes;
  size_t others_bytes;
  bool is_integrated;
  std::string faulting_kernel;
  CUresult fault_status;
  std::string endless_kernel;
  bool hides_addresses;
  int compute_mode;
  size_t most_events;
};
const Settings& settings();

// Whether a launch reports its own kernel's fault.
bool launches_block();

// What a call needs before it can do anything. Each includes those before it.
enum class Needs { kNothing, kInit, kContext };

// Logs the call, checks what it needs, and runs `body`: under the one lock, if it needs anything.
CUresult serve(const char* symbol, Needs needs, const std::function<CUresult()>& body);

// Lets other threads call the driver while this call waits.
void while_unlocked(const std::function<void()>& wait);

// The calling thread's context, or null.
CUcontext current_context();
void in_context(CUcontext context, const std::function<void()>& body);

// Success if work can run in `context`, and otherwise the reason why not.
CUresult context_status(CUcontext context);

void report_work(const Work& work);
// The observer's number for this thread's call, and a way to report work under it later.
unsigned observed_call();
void on_behalf_of(unsigned call, const std::function<void()>& body);
// Puts the reason in the error log, and returns the status.
CUresult refuse(CUresult status, const std::string& reason);

enum class Memory { kDevice, kPinned, kRegistered };

struct Range {
  CUdeviceptr start;
  size_t size_bytes;
  CUdevice device;
  Memory kind;
  CUcontext context = nullptr;  // A mapping has none.
};

// The allocation or mapping that has this address.
std::optional<Range> range_at(CUdeviceptr address);
std::optional<Range> mapped_range_at(CUdeviceptr address);
bool is_mapped_for(CUdevice device, CUdeviceptr start, size_t size_bytes);
size_t& used_bytes(CUdevice device);
inline size_t free_bytes(CUdevice device) { return settings().memory_bytes - used_bytes(device); }
void free_memory_of(CUcontext context);

// Work that has been checked, and can be done on any stream.
using Action = std::function<void(CUstream)>;

// Adds the work to the stream's graph if it is capturing, and otherwise does it in its turn.
// In a graph, no kernel waits.
CUresult submit(CUstream stream, CUgraphNodeType type, const Action& action,
                const HasEnded& has_ended = {});
bool valid_stream(CUstream stream);
CUresult synchronize_all();
// Each fails if a capture forbids the call, and invalidates that capture. A call that is only
// unsafe, such as an allocation, is allowed in some modes.
CUresult refuse_in_any_capture();
CUresult refuse_unsafe_call();

CUresult image_status(const char* image);
CUresult prepare_launch(CUfunction function, const unsigned (&grid)[3], const unsigned (&block)[3],
                        unsigned shared_bytes, Action& action);

inline bool valid_device(CUdevice device) { return device >= 0 && device < settings().devices; }

template <typename T, typename Value>
CUresult answer(T* place, Value value) {
  if (!place) return CUDA_ERROR_INVALID_VALUE;
  *place = value;
  return CUDA_SUCCESS;
}

// State is never destroyed, because programs call the driver from their exit handlers.
template <typename T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

// The live handles of one type. Their memory is never reused, so a stale one is always refused.
template <typename T>
std::set<T*>& live() {
  return immortal<std::set<T*>>();
}

template <typename T>
CUresult create(T** place, T value) {
  if (!place) return CUDA_ERROR_INVALID_VALUE;
  *place = new T(std::move(value));
  live<T>().insert(*place);
  return CUDA_SUCCESS;
}

template <typename T>
CUresult destroy(T* handle) {
  return live<T>().erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace fake_cuda

// Defines an exported function whose body is an expression. Variants of one function differ only in
// the symbol that they log, so they share a body.
#define DRIVER_FUNCTION(symbol, parameters, needs, ...)                                     \
  extern "C" [[gnu::visibility("default")]] CUresult symbol parameters {                    \
    return fake_cuda::serve(#symbol, fake_cuda::Needs::needs, [&] { return __VA_ARGS__; }); \
  }

// The same, for a function and its twin for per-thread default streams (_ptds or _ptsz).
#define DRIVER_FUNCTION_PAIR(symbol, suffix, parameters, needs, ...) \
  DRIVER_FUNCTION(symbol, parameters, needs, __VA_ARGS__)            \
  DRIVER_FUNCTION(symbol##suffix, parameters, needs, __VA_ARGS__)
