// Running out of memory. A driver may allocate a buffer only when it is first used, so the call
// that fails need not be the one that asked.
#include "diagnose/rules/opencl/lookups.h"

namespace gputrace::diagnose::opencl {
namespace {

using Role = read::Signature::Role;

// The live memory that was made in one place.
struct Holder {
  const Object* first = nullptr;
  uint64_t count = 0;
  uint64_t size_bytes = 0;
};

struct Usage {
  Value device;
  uint64_t asked_bytes = 0;
  uint64_t held_bytes = 0;
  uint64_t count = 0;
  std::vector<Holder> holders;  // Largest first.

  [[nodiscard]] uint64_t device_bytes() const { return device["memory_bytes"].number(); }
  // The driver and the display take their share too.
  [[nodiscard]] bool is_full() const {
    return device_bytes() != 0 && sum(held_bytes, asked_bytes) > device_bytes() / 10 * 9;
  }
  [[nodiscard]] bool is_over() const { return sum(held_bytes, asked_bytes) > device_bytes(); }
};

bool is_on(const Case& c, const Object& memory, const Value& device) {
  const std::vector<Value> devices = c.model.opencl_devices(memory.created);
  return devices.empty() || !device || std::ranges::any_of(devices, [&](const Value& each) {
           return each["handle"].number() == device["handle"].number();
         });
}

uint64_t bytes_made_by(const read::Call& creation) {
  const std::optional<Image> image = Image::of(creation);
  if (!image) return creation.at(creation.signature->size_parameter).number();
  const bool borrows_buffer = creation["image_desc"].item(9).number() != 0;
  return borrows_buffer ? 0 : image->size_bytes();
}

// Tells calls apart by their stacks; but in Python by the user's line, which a package may lead to
// the allocator by many paths.
class Places {
 public:
  using Key = std::pair<size_t, uint32_t>;

  explicit Places(const Case& c) : case_(c) {}

  Key of(const read::Call& call) {
    const Key key = {call.signature->index, call.stack_id};
    const auto [place, is_new] = by_stack_.try_emplace(key, key);
    if (is_new && case_.process().fact("python"))
      place->second = by_line_.try_emplace(case_.describe(call), key).first->second;
    return place->second;
  }

 private:
  const Case& case_;
  std::map<Key, Key> by_stack_;
  std::map<std::string, Key> by_line_;
};

Usage usage_of(const Case& c) {
  Usage usage{roomiest(c, "memory_bytes"), bytes_made_by(c.call), 0, 0, {}};
  std::vector<const Object*> live = c.model.objects().device_memory();
  for (const uint64_t image : c.model.opencl().images())
    live.push_back(c.model.objects().find("cl_mem", image));
  Places places(c);
  std::map<Places::Key, Holder> by_place;
  for (const Object* memory : live) {
    if (memory == nullptr || !memory->created.signature->is_opencl() ||
        !is_on(c, *memory, usage.device))
      continue;
    Holder& holder = by_place[places.of(memory->created)];
    if (holder.count++ == 0) holder.first = memory;
    holder.size_bytes = sum(holder.size_bytes, bytes_made_by(memory->created));
  }
  for (const auto& [place, holder] : by_place) {
    usage.holders.push_back(holder);
    usage.held_bytes = sum(usage.held_bytes, holder.size_bytes);
    usage.count += holder.count;
  }
  std::ranges::stable_sort(usage.holders, std::greater(), &Holder::size_bytes);
  return usage;
}

std::string describe_usage(const Case& c, const Usage& usage) {
  constexpr size_t kMostHolders = 3;
  std::string text = usage.asked_bytes == 0
                         ? ""
                         : fmt::format("it asked for {} while ", exact_bytes(usage.asked_bytes));
  text += fmt::format("the program held {} in {}", exact_bytes(usage.held_bytes),
                      model::counted(usage.count, "memory object"));
  if (usage.device_bytes() != 0)
    text +=
        fmt::format(", and {} has {}", name_of(usage.device), exact_bytes(usage.device_bytes()));
  for (size_t index = 0; index < std::min(usage.holders.size(), kMostHolders); ++index) {
    const Holder& holder = usage.holders[index];
    text += fmt::format("; {} made {} of them, {}", c.describe(holder.first->created),
                        grouped(holder.count), exact_bytes(holder.size_bytes));
  }
  return text;
}

bool needs_memory(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  return signature.is_opencl() && (signature.role == Role::kLaunches ||
                                   signature.role == Role::kCopies || bytes_made_by(c.call) != 0);
}

bool may_lack_memory(const Case& c) {
  return c.status_is({"CL_MEM_OBJECT_ALLOCATION_FAILURE"}) ||
         (needs_memory(c) &&
          c.status_is({"CL_OUT_OF_RESOURCES", "CL_OUT_OF_HOST_MEMORY", "CL_MAP_FAILURE", "NULL"}));
}

Reason device_is_full(const Case& c, const Usage& usage, std::string help) {
  const char* lazily = usage.asked_bytes != 0 ? ""
                                              : "the driver allocates a buffer when it is first "
                                                "used, and by then ";
  return {.confidence = usage.is_over() ? Confidence::kConfirmed : Confidence::kLikely,
          .why = lazily + describe_usage(c, usage),
          .help = std::move(help)};
}

Verdict leaks(const Case& c) {
  constexpr uint64_t kFewestLeaked = 16;
  if (!may_lack_memory(c)) return std::nullopt;
  const Usage usage = usage_of(c);
  if (!usage.is_full() || usage.holders.empty()) return std::nullopt;
  const Holder& largest = usage.holders.front();
  if (largest.count < kFewestLeaked || largest.size_bytes < usage.held_bytes / 2)
    return std::nullopt;
  Reason reason = likely(device_is_full(
      c, usage, "release each one when it is done with, or make one and use it again"));
  reason.why += ". So many from one place look like a leak";
  return reason;
}

Verdict out_of_device_memory(const Case& c) {
  if (!may_lack_memory(c)) return std::nullopt;
  const Usage usage = usage_of(c);
  if (!usage.is_full()) return std::nullopt;
  return device_is_full(c, usage,
                        "release buffers that are no longer needed, or work on less at a time");
}

Verdict out_of_host_memory(const Case& c) {
  if (!c.status_is({"CL_OUT_OF_HOST_MEMORY"})) return std::nullopt;
  const Value available = c.process().fact("system")["available_bytes"];
  return likely(
      {.why =
           fmt::format("the driver could not get host memory: {}{}", describe_usage(c, usage_of(c)),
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
      {.why = "the driver found no memory: " + describe_usage(c, usage) +
              (is_known ? ". That alone fits, so the rest is held elsewhere or is in pieces" : ""),
       .help = "see what other processes and the display hold on this device, or use smaller "
               "buffers"});
}

const RuleSet kRules(
    Priority::kResources,
    {
        {.id = "cl-device-memory-leak",
         .explanation = "The device's memory is full, mostly of many buffers or images that were "
                        "made in one place and never released.",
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
}  // namespace gputrace::diagnose::opencl
