// A stand-in for another vendor's driver, or a broken one: a layer over a real driver.
//
//   ODD_PLATFORM="ARM Platform"  the name that the platform gives
//   ODD_SEARCH_STATUS=-6         what clGetDeviceIDs fails with
//   ODD_TYPE=4                   the type that devices give
//   ODD_EXTENSIONS=cl_khr_icd    the extensions that they list
//   ODD_LOCAL_BYTES=16384        the local memory that they have
//   ODD_NVIDIA_BUS=59            they are NVIDIA's, on this PCI bus
//   ODD_PRELUDE="#define sin cos" it miscompiles, as if each source began with this line
//   ODD_CRASH=build              clBuildProgram crashes, or with `buffer`, clCreateBuffer
//   ODD_SIGNAL=FPE               of a division by zero, or with `ABRT` an abort; by default SIGSEGV
#include <CL/cl_layer.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace {

cl_icd_dispatch driver;
cl_icd_dispatch layer;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

cl_int answer(const void* bytes, size_t size, size_t room, void* value, size_t* size_out) {
  if (value != nullptr && room < size) return CL_INVALID_VALUE;
  if (value != nullptr) std::memcpy(value, bytes, size);
  if (size_out != nullptr) *size_out = size;
  return CL_SUCCESS;
}

cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t room, void* value,
                     size_t* size_out) {
  const std::string_view text = name == CL_PLATFORM_NAME ? setting("ODD_PLATFORM") : "";
  return text.empty() ? driver.clGetPlatformInfo(platform, name, room, value, size_out)
                      : answer(text.begin(), text.size() + 1, room, value, size_out);
}

cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void* value,
                   size_t* size_out) {
  if (const std::string_view bus = setting("ODD_NVIDIA_BUS"); !bus.empty()) {
    constexpr cl_device_info kPciBus = 0x4008;
    const cl_uint number = name == kPciBus ? std::atoi(bus.begin()) : 0x10de;
    if (name == CL_DEVICE_VENDOR) return answer("NVIDIA", sizeof "NVIDIA", room, value, size_out);
    if (name == CL_DEVICE_VENDOR_ID || name == kPciBus)
      return answer(&number, sizeof number, room, value, size_out);
  }
  const std::string_view text = setting(name == CL_DEVICE_TYPE             ? "ODD_TYPE"
                                        : name == CL_DEVICE_EXTENSIONS     ? "ODD_EXTENSIONS"
                                        : name == CL_DEVICE_LOCAL_MEM_SIZE ? "ODD_LOCAL_BYTES"
                                                                           : "");
  if (text.empty()) return driver.clGetDeviceInfo(device, name, room, value, size_out);
  const cl_ulong number = std::strtoull(text.begin(), nullptr, 10);
  return name == CL_DEVICE_EXTENSIONS ? answer(text.begin(), text.size() + 1, room, value, size_out)
                                      : answer(&number, sizeof number, room, value, size_out);
}

cl_int search(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices,
              cl_uint* count) {
  const std::string_view status = setting("ODD_SEARCH_STATUS");
  return status.empty() ? driver.clGetDeviceIDs(platform, type, room, devices, count)
                        : static_cast<cl_int>(std::strtol(status.begin(), nullptr, 10));
}

volatile int zero = 0;
volatile int* volatile nowhere = nullptr;

void crash_in(std::string_view step) {
  if (setting("ODD_CRASH") != step) return;
  if (setting("ODD_SIGNAL") == "ABRT") std::abort();
  if (setting("ODD_SIGNAL") == "FPE") {
    zero = static_cast<int>(step.size()) / zero;
    // ARM divides by zero without a trap.
    std::raise(SIGFPE);
  }
  *nowhere = 1;
}

cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
             void (*notify)(cl_program, void*), void* data) {
  crash_in("build");
  return driver.clBuildProgram(program, count, devices, options, notify, data);
}

cl_program from_source(cl_context context, cl_uint count, const char** strings,
                       const size_t* lengths, cl_int* status) {
  std::string source = std::string(setting("ODD_PRELUDE")) + '\n';
  for (cl_uint index = 0; index < count; ++index)
    source.append(strings[index], lengths != nullptr && lengths[index] != 0
                                      ? lengths[index]
                                      : std::strlen(strings[index]));
  const char* whole = source.c_str();
  return driver.clCreateProgramWithSource(context, 1, &whole, nullptr, status);
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                     cl_int* status) {
  crash_in("buffer");
  return driver.clCreateBuffer(context, flags, size, host, status);
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  return param_name == CL_LAYER_API_VERSION
             ? answer(&version, sizeof version, param_value_size, param_value, param_value_size_ret)
             : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                   cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof driver / sizeof(void*));
  std::memcpy(&driver, target_dispatch, *num_entries_ret * sizeof(void*));
  layer = driver;
  layer.clGetPlatformInfo = platform_info;
  layer.clGetDeviceInfo = device_info;
  layer.clGetDeviceIDs = search;
  layer.clBuildProgram = build;
  layer.clCreateBuffer = create_buffer;
  if (!setting("ODD_PRELUDE").empty()) layer.clCreateProgramWithSource = from_source;
  *layer_dispatch_ret = &layer;
  return CL_SUCCESS;
}
