// Makes one mistake that no driver refuses, and then exits with the status that it is given, as a
// program would that had checked its result.
//
// uses: opencl
//
// [never-waited-for]
// args: unwaited 1
// exit: 1
// findings: 1
// rule: cl-result-never-waited-for
// confidence: likely
// line: read back
// help has: CL_TRUE
//
// [never-waited-for-with-a-good-ending]
// args: unwaited 0
// verdict: no_gpu_fault
// leads.0 has: ended with no wait for it
//
// [never-written]
// args: unwritten 1
// exit: 1
// findings: 1
// rule: cl-buffer-never-written
// message has: through argument 1 (global float* from)
//
// [never-written-with-a-good-ending]
// args: unwritten 0
// verdict: no_gpu_fault
// leads: 0
// suspicions: 1
//
// [still-mapped]
// args: mapped 0
// findings: 1
// rule: cl-launch-on-mapped-buffer
// help has: clEnqueueUnmapMemObject
//
// [integer-for-float]
// args: integer 1
// exit: 1
// findings: 1
// rule: cl-integer-passed-for-float
// line: the factor
// message has: argument 2 (float factor) of kernel "scale" was given 4.2e-45
// help has: 3.0f
//
// [healthy-with-a-bad-ending]
// args: none 1
// exit: 1
// verdict: no_gpu_fault
// leads: 0
// suspicions: 0
#include <string.h>
#include <unistd.h>

#include "opencl.h"

static const char* const kSource =
    "kernel void scale(global float* to, global float* from, float factor) {\n"
    "  to[get_global_id(0)] = factor * from[get_global_id(0)];\n"
    "}\n";

int main(int argc, char** argv) {
  static float host[256];
  const size_t count = 256;
  const char* mistake = argv[1];
  const struct OpenCl cl = open_device();
  cl_kernel scale = build_kernel(cl, kSource, "scale");
  cl_mem from = clCreateBuffer(cl.context, 0, sizeof host, NULL, NULL);
  cl_mem to = clCreateBuffer(cl.context, 0, sizeof host, NULL, NULL);
  if (strcmp(mistake, "unwritten")) {
    void* mapped = clEnqueueMapBuffer(cl.queue, from, CL_TRUE, CL_MAP_WRITE, 0, sizeof host, 0,
                                      NULL, NULL, NULL);
    memset(mapped, 0, sizeof host);
    if (strcmp(mistake, "mapped"))
      check(clEnqueueUnmapMemObject(cl.queue, from, mapped, 0, NULL, NULL));
  }
  const int integer = 3;
  const float real = 3;
  const void* factor = strcmp(mistake, "integer") ? (const void*)&real : &integer;
  check(clSetKernelArg(scale, 0, sizeof(cl_mem), &to) |
        clSetKernelArg(scale, 1, sizeof(cl_mem), &from));
  check(clSetKernelArg(scale, 2, sizeof real, factor));  // the factor
  check(clEnqueueNDRangeKernel(cl.queue, scale, 1, NULL, &count, NULL, 0, NULL, NULL));
  // A driver that is still compiling when the program exits may crash it.
  check(clFinish(cl.queue));
  const cl_bool blocks = strcmp(mistake, "unwaited") != 0;
  check(clEnqueueReadBuffer(cl.queue, to, blocks, 0, sizeof host, host, 0, 0, 0));  // read back
  if (!blocks) usleep(50000);
  return atoi(argv[2]);
}
