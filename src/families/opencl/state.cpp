#include "model/opencl_state.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using read::Call;
using Effect = read::Signature::Effect;

// These bound the viewer's time and memory.
constexpr size_t kMostGates = 64;
constexpr size_t kMostTransfers = 16;
constexpr size_t kMostTracked = 100'000;

bool is_held_by(const Gate& gate, const Call& call, const Objects& objects) {
  constexpr uint64_t kOutOfOrder = 1;
  const std::vector<uint64_t> awaited =
      (call["event_list"] ? call["event_list"] : call["event_wait_list"]).numbers();
  if (std::ranges::any_of(awaited, [&](uint64_t event) { return gate.events.contains(event); }))
    return true;
  const Object* queue = objects.named_by(call, "command_queue");
  return queue != nullptr && gate.queues.contains(queue->handle) &&
         (call.name() == "clFinish" || (queue_properties(queue->created) & kOutOfOrder) == 0);
}

}  // namespace

std::optional<uint64_t> property_in(const read::Value& pairs, uint64_t key) {
  const std::vector<uint64_t> numbers = pairs.numbers();
  for (size_t index = 0; index + 1 < numbers.size(); index += 2) {
    if (numbers[index] == key) return numbers[index + 1];
  }
  return std::nullopt;
}

uint64_t queue_properties(const Call& creation) {
  constexpr uint64_t kQueueProperties = 0x1093;
  const read::Value properties = creation["properties"];
  return properties.is_integer() ? properties.number()
                                 : property_in(properties, kQueueProperties).value_or(0);
}

void OpenClState::apply(const Call& call, const Objects& objects) {
  const read::Signature& signature = *call.signature;
  if (signature.role == read::Signature::Role::kAsks || !call.succeeded() || !signature.is_opencl())
    return;
  if (signature.name.starts_with("clEnqueue")) {
    follow_command(call, objects);
  } else if (signature.role == read::Signature::Role::kWaits) {
    transfers_.clear();
  } else if (signature.effect == Effect::kCreates) {
    follow_creation(call);
  } else if (signature.effect == Effect::kReleases) {
    const Object* object = objects.named_by(call, signature.subject);
    if (object != nullptr && object->references == 1) forget(call);
  } else if (signature.name == "clSetUserEventStatus") {
    const uint64_t event = call.input(0).number();
    unset_.erase(event);
    std::erase_if(gates_,
                  [&](const Gate& gate) { return gate.created.subject().number() == event; });
  }
}

void OpenClState::follow_creation(const Call& call) {
  const read::Value made = call.subject();
  const std::string& type = call.signature->type_name(static_cast<size_t>(call.signature->subject));
  if (type == "cl_kernel" && kernels_.size() < kMostTracked) {
    for (const uint64_t kernel : made.is_integer() ? std::vector{made.number()} : made.numbers())
      kernels_.insert(kernel);
  } else if (call.name().starts_with("clCreateImage") && images_.size() < kMostTracked) {
    images_.insert(made.number());
  } else if (call.name() == "clCreateUserEvent" && unset_.size() < kMostTracked) {
    unset_.insert(made.number());
    for (Gate& gate : gates_) gate.events.erase(made.number());
    if (gates_.size() == kMostGates) gates_.erase(gates_.begin() + kMostGates / 2);
    gates_.push_back({call, {}, {made.number()}, {}});
  }
}

void OpenClState::follow_command(const Call& call, const Objects& objects) {
  for (Gate& gate : gates_) {
    const uint64_t event = call["event"].number();
    if (!is_held_by(gate, call, objects)) {
      gate.events.erase(event);  // Its handle may have been another's.
      continue;
    }
    if (!gate.first_held) gate.first_held = call;
    if (event != 0 && gate.events.size() < kMostTracked) gate.events.insert(event);
    gate.queues.insert(call["command_queue"].number());
  }
  if (call.name().starts_with("clEnqueueRead") || call.name().starts_with("clEnqueueWrite")) {
    if (transfers_.size() == kMostTransfers) transfers_.pop_front();
    if (call.input(2).is_null()) transfers_.push_back(call);
  } else if (call.name().starts_with("clEnqueueMap") && mappings_.size() < kMostTracked) {
    mappings_.emplace(call.input(1).number(), call.output(call.signature->result_index()).bits);
  } else if (call.name() == "clEnqueueUnmapMemObject") {
    const auto [first, last] = mappings_.equal_range(call.input(1).number());
    const auto mapping = std::find_if(
        first, last, [&](const auto& entry) { return entry.second == call.input(2).bits; });
    if (mapping != last) mappings_.erase(mapping);
  }
}

void OpenClState::forget(const Call& release) {
  const uint64_t handle = release.subject().number();
  if (release.name() == "clReleaseKernel") {
    kernels_.erase(handle);
  } else if (release.name() == "clReleaseMemObject") {
    images_.erase(handle);
    mappings_.erase(handle);
  } else if (release.name() == "clReleaseEvent" && unset_.erase(handle) != 0) {
    // Commands that wait for it go on waiting.
    std::erase_if(
        gates_, [&](const Gate& gate) { return !gate.first_held && gate.events.contains(handle); });
  }
}

const Gate* OpenClState::gate_before(const Call& call, const Objects& objects) const {
  const auto gate = std::ranges::find_if(
      gates_, [&](const Gate& each) { return is_held_by(each, call, objects); });
  return gate == gates_.end() ? nullptr : &*gate;
}

std::vector<uint64_t> OpenClState::mappings_of(uint64_t memory) const {
  std::vector<uint64_t> pointers;
  for (auto [next, last] = mappings_.equal_range(memory); next != last; ++next)
    pointers.push_back(next->second);
  return pointers;
}

}  // namespace gputrace::model
