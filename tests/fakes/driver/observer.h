// How the stand-in CUPTI learns what the stand-in driver and runtime do. NVIDIA's libraries have a
// private channel for this too, and it also leads through the driver.
#pragma once

#include <cstddef>

namespace fake_cuda {

struct ApiEvent {
  bool is_runtime;
  bool is_exit;
  const char* function;
  const void* parameters;  // Laid out as a struct of them would be.
  int status;
  const char* kernel;
};

struct Work {
  enum class Kind { kKernel, kCopy, kSet };
  Kind kind;
  size_t size_bytes;
  const char* kernel;
  bool has_finished;
  unsigned call = 0;  // What `current_call` said, if the work has outlasted its call.
};

struct Observer {
  void (*on_call)(const ApiEvent&);
  void (*on_work)(const Work&);
  unsigned (*current_call)();
};

}  // namespace fake_cuda

extern "C" {
// There is room for one. Returns false if another has it; null gives it back.
[[gnu::visibility("default")]] bool stand_in_attach(const fake_cuda::Observer* observer);
[[gnu::visibility("default")]] int stand_in_announce(const fake_cuda::ApiEvent* event);
}
