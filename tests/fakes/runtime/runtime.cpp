// The stand-in runtime's start-up, devices and last error, following cuda_runtime_api.h.
#include "runtime.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "../driver/observer.h"

namespace fake_cudart {
namespace {

thread_local int last_error;
thread_local int device_of_thread;

struct PrimaryContexts : std::map<int, void*> {};

void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

// From 11 on, any driver of the same major release will do.
bool driver_is_sufficient() {
  return driver_version() >= (kRelease >= 11000 ? kRelease / 1000 * 1000 : kRelease);
}

int start_driver() {
  static const int status = driver_is_sufficient() ? driver("cuInit", 0U) : kInsufficientDriver;
  return status;
}

int enter_primary_context() {
  void*& context = immortal<PrimaryContexts>()[device_of_thread];
  if (!context) {
    if (int status = driver("cuDevicePrimaryCtxRetain", &context, device_of_thread)) return status;
  }
  return driver("cuCtxSetCurrent", context);
}

// A context that the program made current through the driver is used as it is.
int start_context() {
  void* context = nullptr;
  if (int status = driver("cuCtxGetCurrent", &context)) return status;
  return context ? kSuccess : enter_primary_context();
}

int start(Needs needs) {
  if (needs == Needs::kNothing) return kSuccess;
  if (int status = start_driver()) return status;
  return needs == Needs::kContext ? start_context() : kSuccess;
}

bool is_sticky(int status) {
  return status == 700 || status == 702 || (status >= 710 && status <= 719);
}

int read_last_error(bool clears) {
  const int status = last_error ? last_error : start_driver();
  if (clears && !is_sticky(status)) last_error = kSuccess;
  return status_of_this_release(status);
}

int set_device(int device) {
  int handle = 0;
  if (int status = driver("cuDeviceGet", &handle, device)) return status;
  device_of_thread = device;
  return enter_primary_context();
}

int reset_device() {
  forget_memory_of(device_of_thread);
  forget_kernels_of(device_of_thread);
  last_error = kSuccess;
  return driver("cuDevicePrimaryCtxReset_v2", device_of_thread);
}

int count_devices(int* count) {
  answer(count, 0);
  const int status = start_driver();
  return status ? status : driver("cuDeviceGetCount", count);
}

// Writes the fields of a struct one after another, each at its own alignment.
class Fields {
 public:
  Fields(char* start, size_t offset, int device)
      : start_(start), offset_(offset), device_(device) {}

  template <typename T>
  void put(T value) {
    offset_ = (offset_ + sizeof value - 1) / sizeof value * sizeof value;
    std::memcpy(start_ + offset_, &value, sizeof value);
    offset_ += sizeof value;
  }

  // The numbers are those of CUdevice_attribute.
  template <typename T>
  void put_attributes(std::initializer_list<int> attributes) {
    for (const int attribute : attributes) {
      int value = 0;
      driver("cuDeviceGetAttribute", &value, attribute, device_);
      put(static_cast<T>(value));
    }
  }

 private:
  char* start_;
  size_t offset_;
  int device_;
};

// From `integrated` to maxBlocksPerMultiProcessor, with no textures or surfaces.
void put_later_properties_of_13(Fields& fields) {
  constexpr int kTextureAndSurfaceLimits = 39;
  fields.put_attributes<int>({18, 19});
  for (int limit = 0; limit < kTextureAndSurfaceLimits; limit++) fields.put(0);
  fields.put_attributes<size_t>({30});
  fields.put_attributes<int>({31, 32, 33, 34, 50, 35, 40, 41, 37, 38, 108, 39, 78, 79, 80});
  fields.put_attributes<size_t>({81});
  fields.put_attributes<int>({82, 83, 84, 85, 86, 88, 89, 90, 91, 95});
  fields.put_attributes<size_t>({97});
  fields.put_attributes<int>({100, 101, 106});
}

// Release 10 added the ids after the name, and 13 dropped some fields.
int get_properties(char* properties, int device) {
  constexpr int kNameBytes = 256;
  constexpr int kIdBytes = 28;
  constexpr int kBytesIn13 = 1008;
  if (!properties) return kInvalidValue;
  size_t memory_bytes = 0;
  if (int status = driver("cuDeviceTotalMem_v2", &memory_bytes, device)) return status;
  std::memset(properties, 0, kRelease >= 13000 ? kBytesIn13 : kNameBytes + kIdBytes);
  driver("cuDeviceGetName", properties, kNameBytes, device);
  Fields fields(properties, kNameBytes + (kRelease >= 10000 ? kIdBytes : 0), device);
  fields.put(memory_bytes);
  fields.put_attributes<size_t>({8});
  fields.put_attributes<int>({12, 10});
  fields.put_attributes<size_t>({11});
  fields.put_attributes<int>({1, 2, 3, 4, 5, 6, 7});
  if (kRelease < 13000) fields.put_attributes<int>({13});
  fields.put_attributes<size_t>({9});
  fields.put_attributes<int>({75, 76});
  fields.put_attributes<size_t>({14, 51});
  if (kRelease < 13000) fields.put_attributes<int>({15});
  fields.put_attributes<int>({16});
  if (kRelease < 13000) fields.put_attributes<int>({17, 18});
  if (kRelease >= 13000) put_later_properties_of_13(fields);
  return kSuccess;
}

int get_bus_id(char* text, int size_bytes, int device) {
  int handle = 0;
  if (int status = driver("cuDeviceGet", &handle, device)) return status;
  std::snprintf(text, size_bytes, "0000:%02X:00.0", device + 1);
  return kSuccess;
}

std::recursive_mutex& the_lock() { return immortal<std::recursive_mutex>(); }

}  // namespace

int serve(Needs needs, const std::function<int()>& body) {
  const std::lock_guard lock(the_lock());
  int status = start(needs);
  if (status == kSuccess) status = body();
  if (status != kSuccess && status != kNotReady) last_error = status;
  return status_of_this_release(status);
}

int while_unlocked(const std::function<int()>& wait) {
  the_lock().unlock();
  const int status = wait();
  the_lock().lock();
  return status;
}

int serve_announced(const char* function, const void* parameters, const char* kernel,
                    const std::function<int()>& body) {
  fake_cuda::ApiEvent event{true, false, function, parameters, 0, kernel};
  // The real runtime, too, starts the driver before it looks for a subscriber.
  const bool is_started = start_driver() == kSuccess;
  if (is_started) driver("stand_in_announce", &event);
  event.status = serve(Needs::kContext, body);
  event.is_exit = true;
  if (is_started) driver("stand_in_announce", &event);
  return event.status;
}

void* driver_symbol(const char* name) {
  if (!driver_library()) return nullptr;
  const std::lock_guard lock(the_lock());
  void*& address = immortal<std::map<std::string, void*>>()[name];
  if (!address) address = dlsym(driver_library(), name);
  return address;
}

int driver_version() {
  static const int version = [] {
    int level = 0;
    return driver("cuDriverGetVersion", &level) == kSuccess ? level : 0;
  }();
  return version;
}

int current_device() { return device_of_thread; }

}  // namespace fake_cudart

using namespace fake_cudart;

RUNTIME_EXPORT int cudaGetLastError() { return read_last_error(true); }
RUNTIME_EXPORT int cudaPeekAtLastError() { return read_last_error(false); }

RUNTIME_FUNCTION(cudaDriverGetVersion, (int* version), kNothing, answer(version, driver_version()))
RUNTIME_FUNCTION(cudaRuntimeGetVersion, (int* version), kNothing,
                 kRelease < 12000 && start_driver() ? start_driver() : answer(version, kRelease))
RUNTIME_FUNCTION(cudaGetDeviceCount, (int* count), kNothing, count_devices(count))
RUNTIME_FUNCTION(cudaGetDevice, (int* device), kDriver, answer(device, device_of_thread))
RUNTIME_FUNCTION(cudaSetDevice, (int device), kDriver, set_device(device))
RUNTIME_FUNCTION(cudaDeviceReset, (), kDriver, reset_device())
RUNTIME_FUNCTION(cudaDeviceGetAttribute, (int* value, int attribute, int device), kDriver,
                 driver("cuDeviceGetAttribute", value, attribute, device))
RUNTIME_FUNCTION_PAIR(cudaGetDeviceProperties, _v2, (char* properties, int device), kDriver,
                      get_properties(properties, device))
RUNTIME_FUNCTION(cudaDeviceGetPCIBusId, (char* text, int size, int device), kDriver,
                 get_bus_id(text, size, device))
RUNTIME_FUNCTION(cudaDeviceCanAccessPeer, (int* can, int, int), kDriver, answer(can, 0))
RUNTIME_FUNCTION_PAIR(cudaGetDriverEntryPointByVersion, _ptsz,
                      (const char* name, void** address, int version, unsigned long long flags,
                       int* outcome),
                      kDriver,
                      driver("cuGetProcAddress_v2", name, address, version, flags, outcome))
