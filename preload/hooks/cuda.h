#pragma once

#include "preload/forward.h"

// Only the driver is ever asked: a runtime call could initialise CUDA, create a context or replace
// the program's last error.
namespace gputrace::preload::cuda {

// Only once the program has initialised the driver.
void record_devices();
bool driver_has_started();
// The thread's; null if it has none, or the driver cannot say.
void* current_context();
void forget_devices();
// For the fact that a forked child's parent had started CUDA, which the child then cannot use.
void note_first_success(const record::FunctionInfo& function);
void record_inheritance();
void note_free_memory(format::Encoder& notes);

void register_kernel(const record::Call& call);
void alias_kernel_handle(const record::Call& call);
void name_kernel_handle(const record::Call& call);

// What a graph's new node runs, which lies in a union.
void note_new_node(const record::Call& call, format::Encoder& notes);

void learn_parameter_layout(const record::Call& call);
// The first word of each of a launch's arguments.
struct KernelArguments {
  static constexpr size_t kMost = 32;

  size_t count = 0;
  bool has_sizes = false;  // If not, a word may hold more than its argument, or none at all.
  std::array<uint64_t, kMost> words;
  std::array<uint8_t, kMost> sizes;  // Zero for a struct.

  // For each argument that may be an array of pointers: its index, then its later words.
  size_t array_length = 1;
  size_t array_count = 0;
  std::array<uint64_t, 2 * kMost> arrays;
};
KernelArguments read_kernel_arguments(const record::Call& call);
void note_kernel_arguments(const KernelArguments& read, format::Encoder& notes);

void wrap_proc_address(const record::Call& call);
// Adds NVRTC's log, its version, and the architectures that it can compile for.
void note_failed_compile(const Invocation& invocation, format::Encoder& notes);

}  // namespace gputrace::preload::cuda
