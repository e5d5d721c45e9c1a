// A queue on the first OpenCL device, for cases that are about something else. No call here fails.
#pragma once

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

struct OpenCl {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
};

static inline void check(cl_int status) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "error %d\n", status);
  exit(1);
}

static inline struct OpenCl open_device(void) {
  struct OpenCl cl;
  cl_platform_id platform;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, NULL));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &cl.device, NULL));
  cl.context = clCreateContext(NULL, 1, &cl.device, NULL, NULL, &status);
  check(status);
  cl.queue = clCreateCommandQueue(cl.context, cl.device, 0, &status);
  check(status);
  return cl;
}

static inline cl_kernel build_kernel(struct OpenCl cl, const char* source, const char* name) {
  cl_int status;
  cl_program program = clCreateProgramWithSource(cl.context, 1, &source, NULL, &status);
  check(status);
  check(clBuildProgram(program, 1, &cl.device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, name, &status);
  check(status);
  return kernel;
}
