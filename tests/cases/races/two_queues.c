// One queue computes a buffer and another reads it back, with each way of ordering the two, and
// with none. The program never looks at its result, so it always exits with 0.
//
// uses: opencl
//
// [no-wait]
// args: nothing
// verdict: fault
// findings: 1
// rule: cl-race-between-queues
// confidence: likely
// line: read back
// message has: all of a buffer of 4,096 bytes
// message has: may write it through argument 0 (global float* x)
// help has: wait list
// findings.0.other.function: clEnqueueNDRangeKernel
// report has: its results may be wrong
//
// [still-found-under-deep]
// args: nothing
// options: --deep
// rule: cl-race-between-queues
// message has: own wait after each launch kept them apart
//
// [flush-is-no-wait]
// args: flush
// rule: cl-race-between-queues
//
// [two-copies]
// args: fill
// rule: cl-race-between-queues
// confidence: confirmed
// message has: 1,024 bytes from byte 3,072 of a buffer of 4,096 bytes
// findings.0.hazard.size_bytes: 1024
// findings.0.hazard.buffer.offset_bytes: 3072
//
// [out-of-order]
// args: unordered
// except: rusticl, as it has no out-of-order queues
// rule: cl-race-in-out-of-order-queue
// help has: clEnqueueBarrierWithWaitList
//
// [every-legal-way]
// args: list finish marker poll profile callback thread user-event barrier reader halves
// verdict: no_gpu_fault
// leads: 0
//
// [two-kernels]
// args: kernels
// verdict: no_gpu_fault
// leads: 0
// suspicions: 1
// report has: 1 slight suspicion hidden
//
// [two-kernels-and-a-bad-ending]
// args: kernels fail
// exit: 1
// verdict: no_gpu_fault
// leads.0 has: a race only if they touch the same bytes
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "opencl.h"

enum { kCount = 1024, kBytes = kCount * sizeof(float) };

static const char* const kSource =
    "kernel void scale(global float* x) { x[get_global_id(0)] *= 2; }\n"
    "kernel void copy(global float* to, global float* from) {\n"
    "  to[get_global_id(0)] = from[get_global_id(0)];\n"
    "}\n";

static float host[kCount];

static void CL_CALLBACK post(cl_event event, cl_int status, void* done) { sem_post(done); }

static void* finish(void* queue) {
  check(clFinish(queue));
  return NULL;
}

static cl_event launch(cl_command_queue queue, cl_kernel kernel, size_t first, size_t count) {
  cl_event event;
  check(clEnqueueNDRangeKernel(queue, kernel, 1, &first, &count, NULL, 0, NULL, &event));
  return event;
}

static void wait_on_the_host(const char* way, cl_command_queue queue, cl_event event) {
  cl_int status = CL_QUEUED;
  cl_ulong end;
  sem_t done;
  pthread_t thread;
  check(clFlush(queue));
  if (!strcmp(way, "finish")) check(clFinish(queue));
  while (!strcmp(way, "poll") && status != CL_COMPLETE)
    check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  while (!strcmp(way, "profile") && status != CL_SUCCESS)
    status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  if (!strcmp(way, "callback")) {
    sem_init(&done, 0, 0);
    check(clSetEventCallback(event, CL_COMPLETE, post, &done));
    sem_wait(&done);
  }
  if (!strcmp(way, "thread")) {
    pthread_create(&thread, NULL, finish, queue);
    pthread_join(thread, NULL);
  }
}

static void play(const char* way, struct OpenCl cl, cl_kernel scale, cl_kernel copy) {
  const int is_one_queue = !strcmp(way, "unordered") || !strcmp(way, "barrier");
  cl_command_queue first = clCreateCommandQueue(
      cl.context, cl.device,
      is_one_queue ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : CL_QUEUE_PROFILING_ENABLE, NULL);
  if (first == NULL) return;
  cl_command_queue second = is_one_queue ? first : cl.queue;
  cl_mem x = clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, kBytes, host, NULL);
  cl_mem y = clCreateBuffer(cl.context, 0, kBytes, NULL, NULL);
  // The recorder reads a value on the heap only after the call.
  cl_mem* on_heap = malloc(1 << 20);
  *on_heap = x;
  check(clSetKernelArg(scale, 0, sizeof(cl_mem), on_heap) |
        clSetKernelArg(copy, 0, sizeof(cl_mem), &y) | clSetKernelArg(copy, 1, sizeof(cl_mem), &x));

  free(on_heap);

  const int has_halves = !strcmp(way, "halves");
  cl_event event = NULL;
  if (!strcmp(way, "fill")) {
    check(clEnqueueFillBuffer(first, x, host, sizeof(float), kBytes / 4 * 3, kBytes / 4, 0, NULL,
                              &event));
  } else {
    event = launch(first, strcmp(way, "reader") ? scale : copy, has_halves ? kCount / 2 : 0,
                   has_halves ? kCount / 2 : kCount);
  }
  if (strcmp(way, "nothing")) wait_on_the_host(way, first, event);
  if (!strcmp(way, "marker")) check(clEnqueueMarkerWithWaitList(second, 1, &event, NULL));
  if (!strcmp(way, "barrier")) check(clEnqueueBarrierWithWaitList(first, 0, NULL, NULL));

  const int is_held = !strcmp(way, "user-event");
  if (is_held) event = clCreateUserEvent(cl.context, NULL);
  const cl_event* list = is_held || !strcmp(way, "list") ? &event : NULL;
  const size_t size = has_halves ? kBytes / 2 : kBytes;
  if (!strcmp(way, "kernels")) {
    launch(second, scale, 0, kCount);
  } else {
    check(clEnqueueReadBuffer(second, x, 0, 0, size, host, !!list, list, NULL));  // read back
  }
  check(clFinish(first));
  if (is_held) check(clSetUserEventStatus(event, CL_COMPLETE));
  check(clFinish(second));
}

int main(int argc, char** argv) {
  const struct OpenCl cl = open_device();
  cl_kernel scale = build_kernel(cl, kSource, "scale");
  cl_program program;
  check(clGetKernelInfo(scale, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL));
  cl_kernel copy = clCreateKernel(program, "copy", NULL);
  for (int index = 1; index < argc; ++index) {
    if (!strcmp(argv[index], "fail")) return 1;
    play(argv[index], cl, scale, copy);
  }
  return 0;
}
