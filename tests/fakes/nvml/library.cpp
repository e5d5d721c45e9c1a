// A stand-in for NVML, following its manual, with what PyTorch asks of it. Like the real one, it
// comes with the driver and leaves CUDA unstarted. It reads the stand-in driver's settings.
#include <cstdint>
#include <cstdlib>

namespace {

enum Status : int { kSuccess = 0, kInvalidArgument = 2, kNotSupported = 3, kInsufficientSize = 7 };

struct Process {
  unsigned pid;
  uint64_t used_bytes;
};

uint64_t setting(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value && *value ? std::strtoull(value, nullptr, 0) : fallback;
}

template <typename T>
Status answer(T* place, uint64_t value) {
  if (!place) return kInvalidArgument;
  *place = static_cast<T>(value);
  return kSuccess;
}

}  // namespace

extern "C" {

Status nvmlInit() { return kSuccess; }
Status nvmlInit_v2() { return kSuccess; }
Status nvmlShutdown() { return kSuccess; }

Status nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return answer(version, setting("FAKE_CUDA_DRIVER_VERSION", 13000));
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  return answer(count, setting("FAKE_CUDA_DEVICES", 1));
}

// The devices are identical, so one handle serves them all.
Status nvmlDeviceGetHandleByPciBusId_v2(const char*, uintptr_t* device) {
  return answer(device, 1);
}

// Process 1 stands for all the others. The caller is left out.
Status nvmlDeviceGetComputeRunningProcesses(void*, unsigned* count, Process* processes) {
  const uint64_t used_bytes = setting("FAKE_CUDA_OTHERS_MEMORY", 0);
  if (!count || used_bytes == 0) return answer(count, 0);
  const bool has_room = *count > 0 && processes;
  if (has_room) *processes = {1, used_bytes};
  *count = 1;
  return has_room ? kSuccess : kInsufficientSize;
}

Status nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
Status nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
}
