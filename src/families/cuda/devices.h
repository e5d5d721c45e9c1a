#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/cuda_contexts.h"

namespace gputrace::model {

// What is known of one GPU, which may be nothing but its ordinal.
struct CudaDevice {
  // The numbers are those of CUdevice_attribute and cudaDeviceAttr.
  enum Attribute : uint16_t {
    kMaxThreadsPerBlock = 1,
    kMaxBlockX = 2,  // Then y and z.
    kMaxGridX = 5,   // Then y and z.
    kSharedBytesPerBlock = 8,
    kRegistersPerBlock = 12,
    kMultiprocessors = 16,
    kHasWatchdog = 17,
    kIntegrated = 18,
    kComputeMode = 20,
    kMajor = 75,
    kMinor = 76,
    kSharedBytesOptIn = 97,
  };

  int ordinal = 0;
  std::string name;
  uint64_t memory_bytes = 0;
  std::map<uint64_t, uint64_t> attributes;

  [[nodiscard]] std::optional<uint64_t> get(uint64_t attribute) const;
  // 86 for compute capability 8.6.
  [[nodiscard]] std::optional<int> capability() const;
  // "device 0 (GeForce RTX 2060)"
  [[nodiscard]] std::string describe() const;
};

struct FreeMemory {
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
  // False if it is the program's last cudaMemGetInfo, less what the process has allocated since.
  bool was_measured_at_call = false;
};

// What a process knows of CUDA's devices and versions. The recorder's own facts come first; the
// answers that the program was given fill in the rest, as a runtime may have no visible driver.
class CudaState {
 public:
  explicit CudaState(const read::Process& process);

  // Returns the id of the context that the call put an end to, or zero.
  uint64_t apply(const read::Call& call, const Objects& objects);

  [[nodiscard]] const std::map<int, CudaDevice>& devices() const { return devices_; }
  [[nodiscard]] std::optional<uint64_t> device_count() const { return device_count_; }
  [[nodiscard]] CudaDevice device(int ordinal) const;
  // The device that the call names, or else the one that its thread is using.
  [[nodiscard]] CudaDevice device_of(const read::Call& call) const;
  [[nodiscard]] CudaDevice current_device(uint32_t thread) const;
  [[nodiscard]] const CudaContexts& contexts() const { return contexts_; }

  // On the call's device, when the call was made.
  [[nodiscard]] std::optional<FreeMemory> free_memory(const read::Call& call,
                                                      const Objects& objects) const;

  // As the program was told them: 1000 * major + 10 * minor. With no driver, that one's is zero.
  [[nodiscard]] std::optional<int> driver_version() const { return driver_version_; }
  [[nodiscard]] std::optional<int> runtime_version() const { return runtime_version_; }
  // Whether a call that needs a working driver has succeeded.
  [[nodiscard]] bool has_started() const { return has_started_; }

 private:
  enum class Answer : uint8_t;

  struct Sample {
    FreeMemory memory;
    uint64_t held_bytes = 0;
  };

  static Answer answer_of(const read::Signature& signature);
  void learn(Answer answer, const read::Call& call, const Objects& objects);
  CudaDevice& entry(int ordinal);

  std::vector<Answer> answers_;  // By signature.
  CudaContexts contexts_;
  std::map<int, CudaDevice> devices_;
  std::map<int, Sample> samples_;
  std::optional<uint64_t> device_count_;
  std::optional<int> driver_version_;
  std::optional<int> runtime_version_;
  bool has_started_ = false;
};

// A field of a struct argument, by the name that the API tables give it.
read::Value field_of(const read::Call& call, int position, std::string_view field);

}  // namespace gputrace::model
