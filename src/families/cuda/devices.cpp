#include "model/cuda_state.h"

#include <fmt/format.h>

#include <array>

#include "read/process.h"

namespace gputrace::model {
namespace {

using read::Call;
using read::Value;

constexpr uint64_t kMostDevices = 1024;
constexpr uint64_t kMostAttributes = 1024;

struct Spelling {
  uint64_t attribute;
  std::string_view fact;      // In the recorder's cuda_device.
  std::string_view property;  // In cudaDeviceProp, where an array stands for x, y and z.
};

constexpr std::array<Spelling, 16> kSpellings = {{
    {CudaDevice::kMaxThreadsPerBlock, "max_threads_per_block", "maxThreadsPerBlock"},
    {CudaDevice::kMaxBlockX, "max_block_x", "maxThreadsDim"},
    {CudaDevice::kMaxBlockX + 1, "max_block_y", ""},
    {CudaDevice::kMaxBlockX + 2, "max_block_z", ""},
    {CudaDevice::kMaxGridX, "max_grid_x", "maxGridSize"},
    {CudaDevice::kMaxGridX + 1, "max_grid_y", ""},
    {CudaDevice::kMaxGridX + 2, "max_grid_z", ""},
    {CudaDevice::kSharedBytesPerBlock, "shared_bytes_per_block", "sharedMemPerBlock"},
    {CudaDevice::kRegistersPerBlock, "registers_per_block", "regsPerBlock"},
    {CudaDevice::kMultiprocessors, "multiprocessors", "multiProcessorCount"},
    {CudaDevice::kHasWatchdog, "has_watchdog", ""},
    {CudaDevice::kIntegrated, "integrated", ""},
    {CudaDevice::kComputeMode, "compute_mode", ""},
    {CudaDevice::kMajor, "major", "major"},
    {CudaDevice::kMinor, "minor", "minor"},
    {CudaDevice::kSharedBytesOptIn, "shared_bytes_opt_in", ""},
}};

// No GPU has a limit of zero, so that is a library's way of not saying.
void offer(CudaDevice& device, uint64_t attribute, const Value& value) {
  const bool may_be_zero =
      attribute == CudaDevice::kMinor ||
      (attribute >= CudaDevice::kHasWatchdog && attribute <= CudaDevice::kComputeMode);
  if (value.kind == Value::Kind::kNumber && (value.bits != 0 || may_be_zero) &&
      attribute < kMostAttributes)
    device.attributes.try_emplace(attribute, value.bits);
}

void offer(CudaDevice& device, const Value& name, const Value& memory_bytes) {
  if (device.name.empty()) device.name = name.text().substr(0, name.text().find('\0'));
  if (device.memory_bytes == 0) device.memory_bytes = memory_bytes.number();
}

void offer_properties(CudaDevice& device, const Call& call) {
  offer(device, field_of(call, 0, "name"), field_of(call, 0, "totalGlobalMem"));
  for (const Spelling& spelling : kSpellings) {
    const Value value = field_of(call, 0, spelling.property);
    offer(device, spelling.attribute, value);
    for (size_t axis = 0; axis < 3; ++axis)
      offer(device, spelling.attribute + axis, value.item(axis));
  }
}

std::optional<int> named_ordinal(const Call& call) {
  const Value named = call["dev"] ? call["dev"] : call["device"];
  if (!named.is_integer() || named.number() >= kMostDevices) return std::nullopt;
  return static_cast<int>(named.number());
}

}  // namespace

Value field_of(const Call& call, int position, std::string_view field) {
  const api::Type* type =
      position < 0 ? nullptr : call.signature->types.at(static_cast<size_t>(position));
  if (type == nullptr) return {};
  size_t index = 0;
  for (const api::Parameter& each : type->fields) {
    if (each.name == field) return call.at(position).item(index);
    if (!each.name.starts_with('_')) ++index;
  }
  return {};
}

std::optional<uint64_t> CudaDevice::get(uint64_t attribute) const {
  const auto found = attributes.find(attribute);
  return found == attributes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> CudaDevice::capability() const {
  const std::optional<uint64_t> major = get(kMajor);
  const std::optional<uint64_t> minor = get(kMinor);
  return major && minor ? std::optional(static_cast<int>(*major * 10 + *minor)) : std::nullopt;
}

std::string CudaDevice::describe() const {
  return name.empty() ? fmt::format("device {}", ordinal)
                      : fmt::format("device {} ({})", ordinal, name);
}

enum class CudaState::Answer : uint8_t {
  kNone,
  kStarted,  // It says nothing but that the driver works, which all of these after it say too.
  kCount,
  kProperties,
  kAttribute,
  kName,
  kTotalMemory,
  kCapability,
  kFreeMemory,
  kDriverVersion,
  kRuntimeVersion,
};

CudaState::Answer CudaState::answer_of(const read::Signature& signature) {
  const std::string_view verb = cuda_verb(signature);
  for (const auto& [name, answer] : {std::pair{"GetDeviceCount", Answer::kCount},
                                     {"DeviceGetCount", Answer::kCount},
                                     {"GetDeviceProperties", Answer::kProperties},
                                     {"DeviceGetAttribute", Answer::kAttribute},
                                     {"DeviceGetName", Answer::kName},
                                     {"DeviceTotalMem", Answer::kTotalMemory},
                                     {"DeviceComputeCapability", Answer::kCapability},
                                     {"MemGetInfo", Answer::kFreeMemory},
                                     {"DriverGetVersion", Answer::kDriverVersion},
                                     {"RuntimeGetVersion", Answer::kRuntimeVersion},
                                     {"Init", Answer::kStarted},
                                     {"SetDevice", Answer::kStarted}}) {
    if (verb == name) return answer;
  }
  return !verb.empty() && signature.effect == read::Signature::Effect::kCreates ? Answer::kStarted
                                                                                : Answer::kNone;
}

CudaState::CudaState(const read::Process& process) : contexts_(process) {
  for (const read::Signature& signature : process.signatures())
    answers_.push_back(answer_of(signature));
  for (const Value& fact : process.facts("cuda_device")) {
    CudaDevice& device = entry(static_cast<int>(fact["ordinal"].number() % kMostDevices));
    offer(device, fact["name"], fact["memory_bytes"]);
    for (const Spelling& spelling : kSpellings)
      offer(device, spelling.attribute, fact[spelling.fact]);
    device_count_ = devices_.size();
  }
}

CudaDevice& CudaState::entry(int ordinal) {
  CudaDevice& device = devices_[ordinal];
  device.ordinal = ordinal;
  return device;
}

uint64_t CudaState::apply(const Call& call, const Objects& objects) {
  const Answer answer = answers_[call.signature->index];
  if (answer != Answer::kNone && call.succeeded()) {
    has_started_ = has_started_ || answer < Answer::kDriverVersion;
    if (answer != Answer::kStarted) learn(answer, call, objects);
  }
  return contexts_.apply(call);
}

void CudaState::learn(Answer answer, const Call& call, const Objects& objects) {
  const Value first = call.at(0);
  const int ordinal = named_ordinal(call).value_or(std::max(contexts_.owner_of(call).device, 0));
  switch (answer) {
    case Answer::kCount:
      if (first.is_integer()) device_count_ = first.number();
      break;
    case Answer::kProperties:
      return offer_properties(entry(ordinal), call);
    case Answer::kAttribute:
      return offer(entry(ordinal), call.at(1).number(), first);
    case Answer::kName:
      return offer(entry(ordinal), first, {});
    case Answer::kTotalMemory:
      return offer(entry(ordinal), Value{}, first);
    case Answer::kCapability:
      offer(entry(ordinal), CudaDevice::kMajor, first);
      return offer(entry(ordinal), CudaDevice::kMinor, call.at(1));
    case Answer::kFreeMemory:
      offer(entry(ordinal), Value{}, call.at(1));
      if (first.is_integer())
        samples_[ordinal] = {{first.number(), call.at(1).number()}, objects.held_bytes(ordinal)};
      break;
    default:
      if (first.is_integer())
        (answer == Answer::kDriverVersion ? driver_version_ : runtime_version_) =
            static_cast<int>(first.number());
  }
}

CudaDevice CudaState::device(int ordinal) const {
  const auto found = devices_.find(ordinal);
  return found == devices_.end() ? CudaDevice{ordinal, {}, 0, {}} : found->second;
}

CudaDevice CudaState::current_device(uint32_t thread) const {
  const CudaContext* context = contexts_.find(contexts_.current(thread));
  return device(context == nullptr ? 0 : std::max(context->device, 0));
}

CudaDevice CudaState::device_of(const Call& call) const {
  const std::optional<int> named = named_ordinal(call);
  return named ? device(*named) : current_device(call.thread);
}

std::optional<FreeMemory> CudaState::free_memory(const Call& call, const Objects& objects) const {
  if (const Value notes = call.notes(); notes["free_bytes"])
    return FreeMemory{notes["free_bytes"].number(), notes["total_bytes"].number(), true};
  const auto sample = samples_.find(device_of(call).ordinal);
  if (sample == samples_.end()) return std::nullopt;
  FreeMemory memory = sample->second.memory;
  const uint64_t room_bytes = memory.free_bytes + sample->second.held_bytes;
  memory.free_bytes = room_bytes - std::min(room_bytes, objects.held_bytes(sample->first));
  return memory;
}

}  // namespace gputrace::model
