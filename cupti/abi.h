#pragma once

#include <cstddef>
#include <cstdint>

// The little of CUPTI's interface that we use. It is declared here so that a build needs no
// toolkit; tests/programs/cupti/abi_check.cpp holds it against NVIDIA's headers.
namespace gputrace::cupti {

using Status = int32_t;
// A virtual GPU, privileges, another client, confidential computing, a mining card: no other copy
// would do better. Any other status may only mean that this one does not fit the driver.
constexpr bool holds_for_every_copy(Status status) {
  return status == 33 || status == 35 || (status >= 39 && status <= 42);
}

// The answers of cuptiGetVersion for CUDA 10 to 13, in all of which the records below start alike.
constexpr bool has_known_layouts(uint32_t version) { return version >= 12 && version < 140'000; }

enum class Domain : uint32_t { kDriver = 1, kRuntime = 2 };
enum class Kind : uint32_t {
  kCopy = 1,
  kSet = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  kConcurrentKernel = 10,
  kPeerCopy = 22,
};
enum class Attribute : uint32_t { kMostDeviceBuffers = 2, kInPinnedMemory = 8 };
inline constexpr uint32_t kForcedFlush = 1;

struct CallbackData {
  uint32_t is_exit;
  const char* function_name;
  const void* parameters;
  const int32_t* status;
  const char* kernel_name;
  void* context;
  uint32_t context_id;
  uint64_t* own_data;
  uint32_t correlation_id;
};

// CUpti_ActivityKernel4 to 10 add fields only after these.
struct KernelRecord {
  Kind kind;
  uint32_t configuration[3];
  uint64_t start_ns;
  uint64_t end_ns;
  uint64_t completed_ns;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t geometry_and_memory[10];
  uint32_t correlation_id;
  int64_t grid_id;
  const char* name;
};

// The start of every release's record of a copy or a memset.
struct TransferRecord {
  Kind kind;
  uint32_t details;
  uint64_t size_bytes;
  uint64_t start_ns;
  uint64_t end_ns;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t correlation_id;
  // A copy has the runtime's id here. One between peers has both ends first, and its id last.
  uint32_t later_ids[4];
};

using Subscriber = void*;
using Callback = void(void* own_data, Domain domain, uint32_t id, const CallbackData* data);
using RequestBuffer = void(uint8_t** buffer, size_t* size_bytes, size_t* most_records);
using CompleteBuffer = void(void* context, uint32_t stream, uint8_t* buffer, size_t size_bytes,
                            size_t used_bytes);

// One copy's functions. The last five may be null.
struct Library {
  Status (*get_version)(uint32_t*);
  Status (*subscribe)(Subscriber*, Callback*, void*);
  Status (*unsubscribe)(Subscriber);
  Status (*enable_callback)(uint32_t enable, Subscriber, Domain, uint32_t id);
  Status (*get_callback_name)(Domain, uint32_t id, const char** name);
  Status (*register_buffers)(RequestBuffer*, CompleteBuffer*);
  Status (*enable)(Kind);
  Status (*disable)(Kind);
  Status (*flush)(uint32_t flags);
  Status (*next_record)(uint8_t* buffer, size_t used_bytes, const Kind** record);
  Status (*count_dropped)(void* context, uint32_t stream, size_t* count);
  Status (*get_timestamp)(uint64_t*);
  Status (*finalize)();
  Status (*get_attribute)(Attribute, size_t* size_bytes, void* value);
  Status (*set_attribute)(Attribute, size_t* size_bytes, void* value);
};

}  // namespace gputrace::cupti
