#pragma once

#include "support/rule_case.h"

// The made-up OpenCL calls that the tables of rules are written in.
namespace gputrace::testing::opencl {

constexpr int kNoMemory = -4;
constexpr int kNoResources = -5;
constexpr int kBadValue = -30;
constexpr int kBadMemory = -38;
constexpr int kBadOperation = -59;

constexpr int kDevice = 0x10;
constexpr int kContext = 0x20;
constexpr int kQueue = 0x30;
constexpr int kBuffer = 0x40;
constexpr int kImage = 0x50;
constexpr int kProgram = 0x60;
constexpr int kKernel = 0x70;
constexpr int kEvent = 0x80;
constexpr int kHost = 0x9000;

// A device with these limits, its context and a queue.
inline Steps device(const Fields& limits = {}) {
  return {
      with(fact("opencl_device", {{"handle", kDevice}, {"name", "Made-up GPU"}}), limits),
      {"clCreateContext", {{"num_devices", 1}, {"devices", list({kDevice})}, {"result", kContext}}},
      {"clCreateCommandQueue", {{"context", kContext}, {"device", kDevice}, {"result", kQueue}}}};
}

inline Step in_context(const std::string& function, const Fields& fields, int status = 0) {
  return with({function, {{"context", kContext}}, status}, fields);
}

inline Step enqueue(const std::string& verb, const Fields& fields, int status = kBadValue) {
  return with({"clEnqueue" + verb, {{"command_queue", kQueue}}, status}, fields);
}

inline Step buffer(const Fields& fields = {}, int status = 0) {
  return with(
      in_context("clCreateBuffer", {{"size", 1024}, {"result", status == 0 ? kBuffer : 0}}, status),
      fields);
}

inline Field format(int order = 0x10b5, int type = 0x10de) { return list({order, type}); }

inline Field plane(int width, int height, int row_pitch = 0, int memory = 0) {
  return list({0x10f1, width, height, 0, 0, row_pitch, 0, 0, 0, memory});
}

// 4 by 4 pixels of {CL_RGBA, CL_FLOAT}.
inline Step image(const Fields& fields = {}, int status = 0) {
  return with(in_context("clCreateImage",
                         {{"image_format", format()},
                          {"image_desc", plane(4, 4)},
                          {"result", status == 0 ? kImage : 0}},
                         status),
              fields);
}

inline Step source(const std::string& text, int handle = kProgram) {
  return in_context("clCreateProgramWithSource",
                    {{"count", 1}, {"strings", list({text})}, {"result", handle}});
}

inline Step build(const Fields& fields = {}, int status = 0) {
  return with({"clBuildProgram", {{"program", kProgram}}, status}, fields);
}

// What the recorder learns of a new kernel comes with it.
inline Step make_kernel(const std::string& name, int argument_count, const Fields& limits = {},
                        int handle = kKernel) {
  const Field note =
      group({{"handle", handle}, {"argument_count", argument_count}, {"limits", group(limits)}});
  return {"clCreateKernel",
          {{"program", kProgram}, {"kernel_name", name}, {"result", handle}, {"kernel", note}}};
}

inline Step run_kernel(const Field& global, const Field& local, int status) {
  return enqueue("NDRangeKernel",
                 {{"kernel", kKernel},
                  {"work_dim", 1},
                  {"global_work_size", global},
                  {"local_work_size", local}},
                 status);
}

}  // namespace gputrace::testing::opencl
