// Copies from a large mapping into shared virtual memory, and takes the mapping away too soon.
//
// uses: pocl3
// options: --deep
//
// [one-byte-changed]
// args: change
// verdict: fault
// rule: host-memory-changed-during-copy
// line: the copy
// message has: 8,388,608 bytes
//
// [unmapped]
// args: munmap
// verdict: fault
// rule: host-memory-freed-during-copy
// message has: freed by munmap at
//
// [unmapped-behind-libc]
// args: syscall
// verdict: fault
// rule: host-memory-freed-during-copy
// message has: unreadable between that call and clFlush
//
// [unmapped-in-time]
// args: wait
// verdict: no_gpu_fault
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opencl.h"

int main(int count, char** words) {
  const size_t size = 8 << 20;
  const int changes = strcmp(words[1], "change") == 0, waits = strcmp(words[1], "wait") == 0;
  struct OpenCl cl = open_device();
  char* host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* shared = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, size, 0);
  // The copy is held back where the driver would crash.
  cl_event gate = clCreateUserEvent(cl.context, NULL);
  if (changes || waits) check(clSetUserEventStatus(gate, CL_COMPLETE));
  check(clEnqueueSVMMemcpy(cl.queue, CL_FALSE, shared, host, size, 1, &gate, NULL));  // the copy
  if (waits) check(clFinish(cl.queue));
  if (changes) {
    host[size / 3] = 1;
    return clFinish(cl.queue);
  }
  strcmp(words[1], "syscall") == 0 ? syscall(SYS_munmap, host, size) : munmap(host, size);
  _exit(clFlush(cl.queue));
}
