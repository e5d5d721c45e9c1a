#pragma once

#include "cupti/abi.h"

// The CUPTI client. Each change of its state is a "cupti" fact in the trace.
namespace gputrace::cupti {

// What the client needs from the code that records calls.
struct Host {
  Callback* on_call;
  void (*enable_callbacks)(const Library&, Subscriber);
  void (*wait_for_gpu)();
  bool wants_activity;
};

// Only once the program has initialised CUDA. Later calls do nothing.
void start(const Host& its_host);
// The program is about to call this function, to use CUPTI itself.
void yield_to_program(uintptr_t function);
// Stops recording if a new module has brought its own CUPTI.
void check_new_modules();
// CUPTI's tracing of kernels is known to crash in graphs with conditional nodes.
void give_up_kernel_records();
// After a kernel's fault, since the program may not live to the next flush.
void flush_after_fault();

void forget_client();

}  // namespace gputrace::cupti
