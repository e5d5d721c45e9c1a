// A stand-in for NVIDIA's runtime, following cuda_runtime_api.h and crt/host_runtime.h. Like the
// real one it loads libcuda.so.1 at its first use, so the stand-in driver's settings apply to it.
// It has none of its own. One set of objects serves every release, so it takes no CUDA header.
//
// This file has the steps that every call goes through.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>

namespace fake_cudart {

// As cudaRuntimeGetVersion gives it: 10020 for 10.2.
extern const int kRelease;

// The numbers of 10.1 and later, which are also the driver's. `serve` translates for older ones.
enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kMemoryAllocation = 2,
  kInvalidConfiguration = 9,
  kInvalidPitchValue = 12,
  kInvalidMemcpyDirection = 21,
  kInsufficientDriver = 35,
  kCallRequiresNewerDriver = 36,
  kMissingConfiguration = 52,
  kInvalidDeviceFunction = 98,
  kNotReady = 600,
};

using Stream = void*;

// What a call needs before it can do anything. Each includes those before it.
enum class Needs { kNothing, kDriver, kContext };

// Starts what the call needs, runs `body` under the one lock, and keeps a failure as the last
// error.
int serve(Needs needs, const std::function<int()>& body);

// Lets other threads call the runtime while this call waits.
int while_unlocked(const std::function<int()>& wait);

void* driver_symbol(const char* name);

// The arguments must have the very types of the driver's parameters.
template <typename... Arguments>
int driver(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(driver_symbol(name));
  return function ? function(arguments...) : kCallRequiresNewerDriver;
}

// As `serve` with a context, but tells CUPTI before and after.
int serve_announced(const char* function, const void* parameters, const char* kernel,
                    const std::function<int()>& body);

// The arguments of a call, laid out as in CUPTI's struct for its function.
struct Parameters {
  template <typename... Arguments>
  explicit Parameters(const Arguments&... arguments) {
    size_t offset = 0;
    ((offset = (offset + alignof(Arguments) - 1) / alignof(Arguments) * alignof(Arguments),
      std::memcpy(bytes + offset, static_cast<const void*>(&arguments), sizeof(Arguments)),
      offset += sizeof(Arguments)),
     ...);
    static_cast<void>(offset);
  }

  alignas(8) char bytes[64] = {};
};

int driver_version();
int current_device();
int status_of_this_release(int status);

void forget_memory_of(int device);
void forget_kernels_of(int device);

template <typename T, typename Value>
int answer(T* place, Value value) {
  if (!place) return kInvalidValue;
  *place = value;
  return kSuccess;
}

// State is never destroyed, because programs call the runtime from their exit handlers.
template <typename T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

}  // namespace fake_cudart

#define RUNTIME_EXPORT extern "C" [[gnu::visibility("default")]]

// Defines an exported function whose body is an expression.
#define RUNTIME_FUNCTION(symbol, parameters, needs, ...)                                        \
  RUNTIME_EXPORT int symbol parameters {                                                        \
    return fake_cudart::serve(fake_cudart::Needs::needs, [&]() -> int { return __VA_ARGS__; }); \
  }

// The same, for one of the few that the stand-in CUPTI knows. `kernel` is a launch's symbol.
#define ANNOUNCED_FUNCTION(symbol, parameters, arguments, kernel, ...)                            \
  RUNTIME_EXPORT int symbol parameters {                                                          \
    return fake_cudart::serve_announced(#symbol, fake_cudart::Parameters arguments.bytes, kernel, \
                                        [&]() -> int { return __VA_ARGS__; });                    \
  }

// The same, for a function and its twin for per-thread default streams (_ptds or _ptsz).
#define RUNTIME_FUNCTION_PAIR(symbol, suffix, parameters, needs, ...) \
  RUNTIME_FUNCTION(symbol, parameters, needs, __VA_ARGS__)            \
  RUNTIME_FUNCTION(symbol##suffix, parameters, needs, __VA_ARGS__)
