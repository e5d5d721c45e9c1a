// Running out of memory. A driver may allocate a buffer only when it is first used, so the call
// that fails need not be the one that asked.
#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

struct Usage {
  Value device;
  uint64_t asked_bytes = 0;
  model::DeviceMemory held;

  [[nodiscard]] uint64_t device_bytes() const { return device["memory_bytes"].number(); }
  // The driver and the display take their share too.
  [[nodiscard]] bool is_full() const {
    return device_bytes() != 0 && sum(held.size_bytes, asked_bytes) > device_bytes() / 10 * 9;
  }
  [[nodiscard]] bool is_over() const { return sum(held.size_bytes, asked_bytes) > device_bytes(); }
};

bool is_on(const Case& c, const Object& memory, const Value& device) {
  const std::vector<Value> devices = devices_of(c.model, memory.created);
  return devices.empty() || !device || std::ranges::any_of(devices, [&](const Value& each) {
           return each["handle"].number() == device["handle"].number();
         });
}

Usage usage_of(const Case& c) {
  const Value device = roomiest(c, "memory_bytes");
  return {device, c.call.part_of == 0 ? c.call.size_bytes : 0,
          c.memory_held([&](const Object& memory) { return is_on(c, memory, device); })};
}

std::string describe_usage(const Usage& usage) {
  constexpr size_t kMostHolders = 3;
  std::string text = usage.asked_bytes == 0
                         ? ""
                         : fmt::format("it asked for {} while ", exact_bytes(usage.asked_bytes));
  text += fmt::format("the program held {} in {}", exact_bytes(usage.held.size_bytes),
                      counted(usage.held.count, "memory object"));
  if (usage.device_bytes() != 0)
    text +=
        fmt::format(", and {} has {}", name_of(usage.device), exact_bytes(usage.device_bytes()));
  for (size_t index = 0; index < std::min(usage.held.sites.size(), kMostHolders); ++index) {
    const model::MemorySite& holder = usage.held.sites[index];
    text += fmt::format("; {} made {} of them, {}", holder.place, grouped(holder.count),
                        exact_bytes(holder.size_bytes));
  }
  return text;
}

bool needs_memory(const Case& c) {
  return c.call.signature->is_work() || (c.call.size_bytes != 0 && c.call.part_of == 0);
}

bool may_lack_memory(const Case& c) {
  return c.status_is({"CL_MEM_OBJECT_ALLOCATION_FAILURE"}) ||
         (needs_memory(c) &&
          c.status_is({"CL_OUT_OF_RESOURCES", "CL_OUT_OF_HOST_MEMORY", "CL_MAP_FAILURE", "NULL"}));
}

Reason device_is_full(const Usage& usage, std::string help) {
  const char* lazily = usage.asked_bytes != 0
                           ? ""
                           : "the driver allocates a buffer when it is first used, and by then ";
  return {.confidence = confirmed_if(usage.is_over()),
          .why = lazily + describe_usage(usage),
          .help = std::move(help)};
}

Verdict leaks(const Case& c) {
  constexpr uint64_t kFewestLeaked = 16;
  if (!may_lack_memory(c)) return std::nullopt;
  const Usage usage = usage_of(c);
  if (!usage.is_full() || usage.held.sites.empty()) return std::nullopt;
  const model::MemorySite& largest = usage.held.sites.front();
  if (largest.count < kFewestLeaked || largest.size_bytes < usage.held.size_bytes / 2)
    return std::nullopt;
  Reason reason = likely(
      device_is_full(usage, "release each one when it is done with, or make one and use it again"));
  reason.why += ". So many from one call site look like a leak";
  return reason;
}

Verdict out_of_device_memory(const Case& c) {
  if (!may_lack_memory(c)) return std::nullopt;
  const Usage usage = usage_of(c);
  if (!usage.is_full()) return std::nullopt;
  return device_is_full(usage,
                        "release buffers that are no longer needed, or work on less at a time");
}

Verdict out_of_host_memory(const Case& c) {
  if (!c.status_is({"CL_OUT_OF_HOST_MEMORY"})) return std::nullopt;
  const Value available = c.process().fact("system")["available_bytes"];
  return likely(
      {.why = fmt::format("the driver could not get host memory: {}{}", describe_usage(usage_of(c)),
                          available ? fmt::format("; the host had {} available at the start",
                                                  exact_bytes(available.number()))
                                    : ""),
       .help = "check ulimit -v and the container's memory limit, and that events and queues are "
               "released; some drivers also give this status when they cannot open the device"});
}

Verdict refused_with_room_to_spare(const Case& c) {
  if (!c.status_is({"CL_MEM_OBJECT_ALLOCATION_FAILURE"}) && !c.is("clSVMAlloc"))
    return std::nullopt;
  const Usage usage = usage_of(c);
  const bool is_known = usage.device_bytes() != 0 && c.model.saw_everything();
  return likely(
      {.why = "the driver found no memory: " + describe_usage(usage) +
              (is_known ? ". That alone fits, so the rest is held elsewhere or is in pieces" : ""),
       .help =
           "see what other processes and the display hold on this device, or use smaller buffers"});
}

const RuleSet kRules(
    kOpenCl, Priority::kResources,
    {
        {.id = "cl-device-memory-leak",
         .explanation = "The device's memory is full, mostly of many buffers or images that were "
                        "made at one call site and never released.",
         .failed = leaks},
        {.id = "cl-out-of-device-memory",
         .explanation = "The live buffers and images need more than CL_DEVICE_GLOBAL_MEM_SIZE. "
                        "Many drivers allocate at first use, so every clCreateBuffer succeeds and "
                        "a later copy or launch fails.",
         .failed = out_of_device_memory},
        {.id = "cl-out-of-host-memory",
         .explanation = "The driver says that it could not allocate memory on the host.",
         .failed = out_of_host_memory},
        {.id = "cl-allocation-refused",
         .explanation = "The driver found no memory, although the program's own buffers do not "
                        "fill the device. OpenCL has no query for free memory, so the trace cannot "
                        "show who holds the rest.",
         .failed = refused_with_room_to_spare},
    });

}  // namespace
}  // namespace gputrace::opencl
