#include "families/opencl/state.h"

#include <algorithm>

#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

using model::Operation;

// This bounds the viewer's memory.
constexpr size_t kMostTracked = 1'000'000;

// A driver that cannot reach a device says that it has run out of resources.
bool is_in_use(const read::Process& process, uint64_t device) {
  return device_facts(process, device)["max_work_group_size"].number() != 0 &&
         std::ranges::any_of(process.signatures(), [](const read::Signature& each) {
           return api::is(each.meaning[Word::kCreates].first().type, Word::kQueue);
         });
}

int32_t status_in(const Value& answer) {
  return static_cast<int32_t>(
      answer.bytes_as_number().value_or(answer.is_integer() ? answer.number() : CL_RUNNING));
}

Operation::Reveals revealed_by(int64_t status) {
  using enum Operation::Reveals;
  return status <= 0 ? kItself : std::cmp_equal(status, CL_RUNNING) ? kWhatCameBefore : kNothing;
}

// The host keeps the images of a one-dimensional array a slice apart, though they count as rows.
void space_images(Operation& copy, const model::Objects& objects) {
  const model::Object* image = objects.named_by(copy, "image");
  if (image == nullptr ||
      image->created["image_desc"].item(0).number() != CL_MEM_OBJECT_IMAGE1D_ARRAY)
    return;
  for (model::Range& range : copy.ranges) {
    if (range.slice_pitch_bytes != 0) range.pitch_bytes = std::exchange(range.slice_pitch_bytes, 0);
  }
}

void lower_poll(Operation& call) {
  const int32_t status = status_in(call["param_value"]);
  call.awaited_events = call["event"].handles();
  if (status == 0) call.completes = Operation::Completes::kWhatItFollows;
  call.reveals = revealed_by(status);
  call.late_status = std::min(status, 0);
  call.found_unfinished = status > 0;
}

Operation::Mapping mapping_by(const Operation& map, const model::Objects& objects) {
  using enum Operation::Mapping;
  // A kernel may use fine-grained memory while it is mapped.
  const model::Object* shared = objects.memory_at(map["svm_ptr"].bits);
  if (shared != nullptr && (shared->created["flags"].number() & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0)
    return kToRead;
  const uint64_t flags = map["map_flags"].number() | map["flags"].number();
  if ((flags & CL_MAP_WRITE_INVALIDATE_REGION) != 0) return kToOverwrite;
  return (flags & CL_MAP_WRITE) != 0 ? kToUpdate : kToRead;
}

const model::FamilyState::Registration kRegistration(
    State::kFamily, [](const read::Process& /*process*/) -> std::unique_ptr<model::FamilyState> {
      return std::make_unique<State>();
    });

}  // namespace

std::optional<uint64_t> property_in(const Value& pairs, uint64_t key) {
  const Sizes numbers = pairs.numbers();
  for (size_t index = 0; index + 1 < numbers.size(); index += 2) {
    if (numbers[index] == key) return numbers[index + 1];
  }
  return std::nullopt;
}

uint64_t queue_properties(const read::Call& creation) {
  const Value properties = creation["properties"];
  return properties.is_integer() ? properties.number()
                                 : property_in(properties, CL_QUEUE_PROPERTIES).value_or(0);
}

Value device_facts(const read::Process& process, uint64_t handle) {
  for (const Value& device : process.facts("opencl_device")) {
    if (device["handle"].number() == handle) return device;
  }
  return {};
}

void State::lower(Operation& call, const model::Objects& objects) const {
  if (call.queue) {
    const auto made = queue_kinds_.find(call.queue->handle);
    call.queue->is_known = made != queue_kinds_.end();
    call.queue->kind = call.queue->is_known ? made->second : model::Queue::Kind::kOutOfOrder;
  }
  // The order of what a callback queues from inside another call is not followed.
  if (call.depth != 0 && call.signature->is_ordered) call.reveals = Operation::Reveals::kEverything;
  if (call.has(Word::kNotifies) && !call.queue && call.depth == 0)
    call.reveals = revealed_by(call["command_exec_callback_type"].signed_number());
  if (std::ranges::any_of(call.ranges, &model::Range::slice_pitch_bytes))
    space_images(call, objects);
  if (call.has(Word::kMaps)) call.mapping = mapping_by(call, objects);
  if (const std::optional<Image> image = Image::of(call)) {
    call.size_bytes = image->size_bytes();
    call.element_bytes = image->pixel_bytes();
    call.part_of = call["image_desc"].item(9).number();
  }
  if (call.size_bytes != 0) {
    const uint64_t flags = call["flags"].number();
    if ((flags & CL_MEM_USE_HOST_PTR) != 0) call.host_address = call["host_ptr"].bits;
    call.is_read_only = (flags & CL_MEM_READ_ONLY) != 0;
  }
  // A buffer's destructor runs only after its last command, on whichever queue.
  if (!destructors_.empty() && call.effect() == model::Effect::kReleases &&
      destructors_.contains(call.subject().number()))
    call.reveals = Operation::Reveals::kEverything;
  if (call.role() != model::Role::kAsks) return;
  if (call.failed() && call.is_any({"clGetDeviceInfo"}) &&
      !is_in_use(*call.process, call["device"].number()))
    call.is_probe = true;
  if (call.succeeded() && call.is_any({"clGetEventInfo"}) &&
      call["param_name"].number() == CL_EVENT_COMMAND_EXECUTION_STATUS)
    lower_poll(call);
}

bool State::has_room(size_t count) {
  has_forgotten_ = has_forgotten_ || count >= kMostTracked;
  return count < kMostTracked;
}

void State::follow_build(const Operation& call) {
  const uint64_t program = call["program"].number();
  if (call.role() == model::Role::kBuilds) {
    background_builds_.erase(program);
    if (call["pfn_notify"].is_null()) {
      if (call.succeeded()) ++good_builds_;
    } else if (program != 0 && !call.failed() && has_room(background_builds_.size())) {
      background_builds_[program] = {call};
    }
    return;
  }
  const auto found = background_builds_.find(program);
  if (found == background_builds_.end() || !call.succeeded() || call["param_value"].is_null())
    return;
  BackgroundBuild& known = found->second;
  known.asked_ns = call.start_ns;
  const std::string_view answer = call["param_value"].data;
  if (const Value log = call.notes()["build_log"]) known.log = trimmed(log.text());
  if (known.log.empty() && call["param_name"].number() == CL_PROGRAM_BUILD_LOG)
    known.log = trimmed(answer.substr(0, answer.find('\0')));
  if (call["param_name"].number() == CL_PROGRAM_BUILD_STATUS)
    known.status = status_in(call["param_value"]);
}

// A wait flushes the queues of what it waits for, and so does a queue's release.
void State::follow_flushes(const Operation& call, const model::Objects& objects) {
  const auto flush = [&](uint64_t queue) {
    unflushed_.erase(queue);
    unflushed_callbacks_.erase(queue);
  };
  const bool waits = call.completes != Operation::Completes::kNothing || call.late_status != 0;
  if (call.queue && !waits && (call.signature->is_work() || call.has(Word::kEnqueues))) {
    if (call.succeeded() && has_room(unflushed_.size()))
      unflushed_.try_emplace(call.queue->handle, call);
    return;
  }
  if (call.queue || call.has(Word::kCleansUp))
    flush(call.queue ? call.queue->handle : call.at(0).number());
  if (call.effect() == model::Effect::kReleases &&
      api::is(call.signature->subject_type, Word::kQueue))
    flush(call.subject().number());
  for (const uint64_t handle : unflushed_.empty() ? Sizes() : call.awaited_events) {
    const model::Object* event = objects.find("cl_event", handle);
    const uint64_t queue = event == nullptr ? 0 : event->created["command_queue"].number();
    const read::Call* first = first_unflushed(queue);
    if (waits) {
      flush(queue);
    } else if (call.has(Word::kNotifies) && first != nullptr &&
               event->created.start_ns >= first->start_ns) {
      unflushed_callbacks_.try_emplace(queue, call);
    }
  }
}

const read::Call* State::first_unflushed(uint64_t queue) const {
  const auto found = unflushed_.find(queue);
  return found == unflushed_.end() ? nullptr : &found->second;
}

void State::apply(const Operation& call, model::Objects& objects) {
  if (call.signature->is_ordered || call.queue || call.effect() == model::Effect::kReleases ||
      call.completes != Operation::Completes::kNothing || call.has(Word::kCleansUp))
    follow_flushes(call, objects);
  if (call.role() == model::Role::kBuilds ||
      (!background_builds_.empty() && call.is_any({"clGetProgramBuildInfo"})))
    follow_build(call);
  if (!call.succeeded()) return;
  if (call.role() == model::Role::kLaunches) {
    if (call.kernel != last_launched_ && has_room(launched_.size()))
      launched_.insert(last_launched_ = call.kernel);
  } else if (call.has(Word::kMaps)) {
    if (has_room(mappings_.size()))
      mappings_.emplace(call.ranges.front().base, call["result"].bits);
  } else if (call.has(Word::kUnmaps)) {
    const api::Clause& unmaps = call.clause(Word::kUnmaps);
    const auto [first, last] = mappings_.equal_range(call.number_of(unmaps.first()));
    const auto mapping = std::find_if(first, last, [&](const auto& entry) {
      return entry.second == call.value_of(unmaps[Word::kValue]).bits;
    });
    if (mapping != last) mappings_.erase(mapping);
  } else if (call.effect() == model::Effect::kCreates && !call.queue) {
    const uint64_t handle = call.subject().number();
    mappings_.erase(handle);
    queue_kinds_.erase(handle);
    destructors_.erase(handle);
    background_builds_.erase(handle);
    if (api::is(call.clause(Word::kCreates).first().type, Word::kQueue) &&
        has_room(queue_kinds_.size())) {
      const bool is_in_order =
          (queue_properties(call) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
      queue_kinds_[handle] =
          is_in_order ? model::Queue::Kind::kInOrder : model::Queue::Kind::kOutOfOrder;
    }
  } else if (call.role() == model::Role::kOther && call.effect() == model::Effect::kNone) {
    if (call.is_any({"clSetCommandQueueProperty"})) queue_kinds_.erase(call.at(0).number());
    if (call.is_any({"clSetMemObjectDestructorCallback"}) && has_room(destructors_.size()))
      destructors_.insert(call.at(0).number());
  }
}

std::vector<uint64_t> State::mappings_of(uint64_t memory) const {
  Sizes pointers;
  for (auto [next, last] = mappings_.equal_range(memory); next != last; ++next)
    pointers.push_back(next->second);
  return pointers;
}

}  // namespace gputrace::opencl
