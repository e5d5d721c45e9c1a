#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/objects.h"

namespace gputrace::cuda {

// What is known of one GPU, which may be nothing but its ordinal.
struct Device {
  int ordinal = 0;
  std::string name;
  uint64_t memory_bytes = 0;
  std::map<uint64_t, uint64_t> attributes;
  std::optional<read::Call> latest_from_pool = {};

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

// A framework's own pool on one device, as it last reported.
struct Pool {
  uint64_t live_bytes = 0;
  uint64_t reserved_bytes = 0;

  [[nodiscard]] uint64_t cached_bytes() const {
    return reserved_bytes - std::min(reserved_bytes, live_bytes);
  }
  static Pool told_by(const read::Call& call);
};

// What a process knows of CUDA's devices and versions. The recorder's own facts come first; the
// answers that the program was given fill in the rest, as a runtime may have no visible driver.
class Devices {
 public:
  explicit Devices(const read::Process& process);

  void apply(const model::Operation& call, const model::Objects& objects);

  [[nodiscard]] std::optional<uint64_t> device_count() const { return device_count_; }
  [[nodiscard]] Device device(int ordinal) const;
  // The device that the call names, or else the one that its thread is using.
  [[nodiscard]] Device device_of(const model::Operation& call) const;

  // On the call's device, when the call was made.
  [[nodiscard]] std::optional<FreeMemory> free_memory(const model::Operation& call,
                                                      const model::Objects& objects) const;

  // The device on which the process ever held most, and how much that was.
  [[nodiscard]] std::pair<Device, uint64_t> fullest(const model::Objects& objects) const;

  // As the program was told them: 1000 * major + 10 * minor. With no driver, that one's is zero.
  [[nodiscard]] std::optional<int> driver_version() const { return driver_version_; }
  [[nodiscard]] std::optional<int> runtime_version() const { return runtime_version_; }
  // Whether a call that needs a working driver has succeeded.
  [[nodiscard]] bool has_started() const { return has_started_; }

 private:
  struct Sample {
    FreeMemory memory;
    uint64_t held_bytes = 0;
  };

  Device& entry(int ordinal);

  std::map<int, Device> devices_;
  std::map<int, Sample> samples_;
  std::map<int, uint64_t> peak_bytes_;  // As of the latest release.
  std::optional<uint64_t> device_count_;
  std::optional<int> driver_version_;
  std::optional<int> runtime_version_;
  bool has_started_ = false;
};

// A field of the struct of properties that a call returns.
read::Value property_of(const read::Call& call, std::string_view field);

}  // namespace gputrace::cuda
