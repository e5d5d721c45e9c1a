// Changes or frees the host memory of a copy that does not block, before or after it may.
//
// uses: opencl
// options: --deep
//
// [changed]
// args: changed
// verdict: fault
// rule: host-memory-changed-during-copy
// confidence: confirmed
// line: the write
// message has: 4,096 bytes
// message has: between that call and clFinish at
// help has: CL_TRUE as blocking_write
//
// [freed]
// args: freed
// verdict: fault
// findings: 1
// rule: host-memory-freed-during-copy
// confidence: confirmed
// line: the write
// message has: in discard
//
// [each-way]
// args: each-way
// verdict: fault
// findings: 6
// findings.0.message has: clEnqueueWriteBufferRect still needed host memory that was changed
// findings.1.message has: clEnqueueWriteImage still needed host memory that was changed
// findings.2.message has: clEnqueueReadBuffer still needed host memory that was freed
// findings.3.message has: freed by realloc
// findings.4.message has: changed between clSetUserEventStatus
// findings.5.message has: changed between clWaitForEvents
//
// [legal]
// args: legal
// verdict: no_gpu_fault
// report lacks: could not watch
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "opencl.h"

enum { kBytes = 4096 };
static struct OpenCl cl;
static cl_command_queue other;
static cl_mem buffer;
static cl_int status;
static char* host;

static void discard(char* memory) {
  free(memory);
  __asm__ volatile("");  // Keeps this function on the stack.
}

static cl_event write_after(cl_event earlier) {
  cl_event event;
  check(clEnqueueWriteBuffer(cl.queue, buffer, CL_FALSE, 0, kBytes, host,  // the write
                             earlier != NULL, earlier ? &earlier : NULL, &event));
  return event;
}

// Four rows of 16 bytes, 64 apart, from the second row on.
static void write_rows(void) {
  const size_t zero[3] = {0}, origin[3] = {0, 1, 0}, region[3] = {16, 4, 1};
  check(clEnqueueWriteBufferRect(cl.queue, buffer, CL_FALSE, zero, origin, region, 0, 0, 64, 0,
                                 host, 0, NULL, NULL));
}

// Eight rows of 32 bytes.
static void write_image(void) {
  const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 8, 8};
  const size_t zero[3] = {0}, region[3] = {8, 8, 1};
  cl_mem image = clCreateImage(cl.context, CL_MEM_READ_ONLY, &format, &shape, NULL, &status);
  check(status);
  check(clEnqueueWriteImage(cl.queue, image, CL_FALSE, zero, region, 0, 0, host, 0, NULL, NULL));
}

static void change_and_finish(size_t index) {
  ++host[index];
  check(clFinish(cl.queue));
}

// The program learns nothing from this, as gputrace does not see it. It only keeps the driver from
// writing to memory that has been freed.
static void wait_unseen(const volatile char* last) {
  check(clFlush(cl.queue));
  while (*last == 0) sched_yield();
}

static void each_mistake(void) {
  write_rows();
  change_and_finish(4 * 64 + 15);
  write_image();
  change_and_finish(255);

  char* result = calloc(1, 64);
  host[0] = 1;
  check(clEnqueueWriteBuffer(cl.queue, buffer, CL_TRUE, 0, 1, host, 0, NULL, NULL));
  check(clEnqueueReadBuffer(cl.queue, buffer, CL_FALSE, 0, 1, result + 32, 0, NULL, NULL));
  wait_unseen(result + 32);
  discard(result);
  check(clFinish(cl.queue));

  write_after(NULL);
  host = realloc(host, 64 << 20);
  check(clFinish(cl.queue));

  cl_event gate = clCreateUserEvent(cl.context, &status);
  write_after(gate);
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  change_and_finish(0);

  // It waits, but for the earlier of two copies.
  cl_event first = write_after(NULL);
  write_after(NULL);
  check(clWaitForEvents(1, &first));
  change_and_finish(0);
}

static atomic_int was_called;
static void CL_CALLBACK on_finish(cl_event event, cl_int ending, void* memory) {
  ++*(char*)memory;
  was_called = 1;
}

static void* wait_on_other_queue(void* event) {
  check(clEnqueueBarrierWithWaitList(other, 1, event, NULL));
  check(clFinish(other));
  return NULL;
}

static void wait_in_each_way(void) {
  cl_event event = write_after(NULL);
  check(clFlush(cl.queue));
  do check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  while (status != CL_COMPLETE);
  change_and_finish(0);

  char byte;
  write_after(NULL);
  check(clEnqueueReadBuffer(cl.queue, buffer, CL_TRUE, 0, 1, &byte, 0, NULL, NULL));
  change_and_finish(0);

  write_after(NULL);
  check(clEnqueueMarkerWithWaitList(cl.queue, 0, NULL, &event));
  check(clSetEventCallback(event, CL_COMPLETE, on_finish, host));
  check(clFlush(cl.queue));
  while (!was_called) sched_yield();
  check(clFinish(cl.queue));

  pthread_t thread;
  for (int frees = 0; frees < 2; ++frees) {
    event = write_after(NULL);
    check(clFlush(cl.queue));
    pthread_create(&thread, NULL, wait_on_other_queue, &event);
    pthread_join(thread, NULL);
    if (frees) discard(host), host = calloc(1, kBytes);
    change_and_finish(0);
  }
}

static void change_by_right(void) {
  write_rows();
  change_and_finish(64 + 16);  // Between two rows.
  write_image();
  change_and_finish(256);

  cl_event gate = clCreateUserEvent(cl.context, &status);
  write_after(gate);
  ++host[0];
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  check(clFinish(cl.queue));

  // A read into the same memory, before the write and then after it.
  const char seven = 7, eight = 8;
  check(clEnqueueFillBuffer(cl.queue, buffer, &seven, 1, 0, kBytes, 0, NULL, NULL));
  check(clEnqueueReadBuffer(cl.queue, buffer, CL_FALSE, 0, kBytes, host, 0, NULL, NULL));
  write_after(NULL);
  wait_unseen(host + kBytes - 1);
  check(clFinish(cl.queue));
  host[kBytes - 1] = 0;
  write_after(NULL);
  check(clEnqueueFillBuffer(cl.queue, buffer, &eight, 1, 0, kBytes, 0, NULL, NULL));
  check(clEnqueueReadBuffer(cl.queue, buffer, CL_FALSE, 0, kBytes, host, 0, NULL, NULL));
  wait_unseen(host + kBytes - 1);
  check(clFinish(cl.queue));

  // The source is a mapping, and its buffer is filled once that has ended.
  cl_mem staging = clCreateBuffer(cl.context, CL_MEM_ALLOC_HOST_PTR, kBytes, NULL, &status);
  host = clEnqueueMapBuffer(cl.queue, staging, CL_TRUE, CL_MAP_WRITE, 0, kBytes, 0, NULL, NULL,
                            &status);
  check(status);
  memset(host, 1, kBytes);
  write_after(NULL);
  check(clEnqueueUnmapMemObject(cl.queue, staging, host, 0, NULL, NULL));
  check(clEnqueueFillBuffer(cl.queue, staging, &seven, 1, 0, kBytes, 0, NULL, NULL));
  cl_kernel kernel = build_kernel(cl, "kernel void clear(global char* x) { x[0] = 0; }", "clear");
  check(clSetKernelArg(kernel, 0, sizeof staging, &staging));
  check(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
  check(clReleaseMemObject(staging));
  check(clFinish(cl.queue));
}

int main(int count, char** words) {
  cl = open_device();
  other = clCreateCommandQueue(cl.context, cl.device, 0, &status);
  buffer = clCreateBuffer(cl.context, CL_MEM_READ_WRITE, kBytes, NULL, &status);
  check(status);
  host = calloc(1, kBytes);
  if (strcmp(words[1], "each-way") == 0) {
    each_mistake();
  } else if (strcmp(words[1], "legal") == 0) {
    wait_in_each_way();
    change_by_right();
  } else {
    write_after(NULL);
    strcmp(words[1], "freed") == 0 ? discard(host) : (void)++host[kBytes / 2];
    check(clFinish(cl.queue));
  }
  return 0;
}
