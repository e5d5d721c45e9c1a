#include "model/hazards/access_reader.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Use = Access::Use;

constexpr size_t kMostUsed = 50'000;  // This bounds the viewer's memory.

}  // namespace

AccessReader::AccessReader(const Model& model)
    : model_(model),
      objects_(model.objects()),
      elsewhere_(std::make_shared<MemoryUse>(std::nullopt, Box::span(0, UINT64_MAX))) {
  elsewhere_->is_in_parts = true;
}

const std::shared_ptr<MemoryUse>& AccessReader::use_of(const Object& object) {
  if (object.use) return object.use;
  if (used_.size() == kMostUsed) {
    const Object* oldest = objects_.find(used_.front().first, used_.front().second);
    used_.pop_front();
    if (oldest != nullptr && oldest->use && oldest->part_of == 0) {
      // A kernel's argument may still lead to it.
      *oldest->use = {.buffer = oldest->use->buffer, .box = oldest->use->box};
      oldest->use.reset();
      ++epoch_;
      forgot_ns_ = std::max(forgot_ns_, oldest->created.start_ns);
    }
  }
  used_.emplace_back(object.type, object.handle);
  const read::Call& made = object.created;
  const uint64_t start = object.type == nullptr ? object.handle : 0;
  const uint64_t size_bytes = object.size_bytes == 0 ? INT64_MAX : object.size_bytes;
  object.use = std::make_shared<MemoryUse>(
      Buffer::of(object, objects_),
      made.has(Word::kImage) ? Box::whole_image() : Box::span(start, size_bytes));
  MemoryUse& use = *object.use;
  use.is_on_host = object.is_host_memory() || made.has(Word::kManaged);
  use.is_in_parts = object.is_mapping();
  use.is_read_only = object.is_read_only;
  use.is_blank = object.size_bytes != 0 && object.part_of == 0 && !use.is_on_host &&
                 !object.is_mapping() && made["host_ptr"].bits == 0 && made.start_ns > forgot_ns_;
  use.is_fresh = made.start_ns > forgot_ns_;
  return object.use;
}

size_t AccessReader::sweep(const Order* order) {
  size_t count = 0;
  const auto sweep_one = [&](MemoryUse& memory) {
    order == nullptr ? void(memory.accesses = {}) : void(memory.accesses.sweep(*order));
    count += memory.accesses.size();
  };
  for (const auto& [type, handle] : used_) {
    if (const Object* object = objects_.find(type, handle); object != nullptr && object->use)
      sweep_one(*object->use);
  }
  for (const auto& [address, block] : tensors_.all()) sweep_one(*block);
  return count;
}

const std::shared_ptr<MemoryUse>* AccessReader::memory_at(uint64_t address) {
  if (const std::shared_ptr<MemoryUse>* tensor = tensors_.at(address)) return tensor;
  const Object* holder = objects_.memory_at(address);
  // A free that takes its turn in a queue may not have happened yet.
  const bool is_there =
      holder != nullptr && (!holder->released || holder->released->has(Word::kEnqueues));
  return is_there ? &use_of(*holder) : nullptr;
}

Box AccessReader::box_of(const Object& buffer) const {
  if (buffer.part_of == 0 || buffer.created.has(Word::kImage)) return buffer.use->box;
  const read::Call& made = buffer.created;
  return Box::span(made.number_of(made.clause(Word::kCreates)[Word::kOffset]), buffer.size_bytes);
}

void AccessReader::read(const Operation& operation) {
  touches.clear();
  misread.reset();
  hides = Hides::kNothing;
  if (operation.effect() != Effect::kNone) {
    ++epoch_;
    launches_in_epoch_ = 0;
  }
  if (operation.role() == Role::kLaunches) {
    read_launch(operation);
  } else if (operation.role() == Role::kCopies) {
    operation.has(Word::kUnmaps) ? read_unmap(operation) : read_copy(operation);
  } else if (operation.effect() == Effect::kSets) {
    if (operation.signature->kernel_parameter >= 0) read_setting(operation);
  } else if (operation.has(Word::kReleases)) {
    read_release(operation);
  } else if (operation.has(Word::kExports)) {
    hides = Hides::kFromNowOn;
  } else if (operation.has(Word::kMayDrain) || operation.has(Word::kHeld) ||
             (operation.has(Word::kNotifies) && operation.queue)) {
    hides = Hides::kNow;
  } else if (operation.effect() == Effect::kCreates) {
    read_creation(operation);
  }
}

void AccessReader::read_creation(const Operation& operation) {
  const api::Type* type = operation.signature->subject_type;
  if (operation.has(Word::kInPool)) return tensors_.allocate(operation, model_.order());
  if (operation.signature->kernel_parameter >= 0 || api::is(type, Word::kKernel)) {
    const auto original =
        kernels_.find(operation.number_of(operation.clause(Word::kClones).first()));
    const std::optional<Kernel> copy =
        original == kernels_.end() ? std::nullopt : std::optional(original->second);
    for (const uint64_t handle : operation.subject().handles())
      copy ? void(kernels_[handle] = *copy) : void(kernels_.erase(handle));
    return;
  }
  if (type != nullptr &&
      (operation.family() != api::Family::kOpencl || !api::is(type, Word::kMemory)))
    return;
  const Object* made = objects_.find(type, operation.subject().number());
  if (made == nullptr) return;
  if (type == nullptr) {
    tensors_.forget(Box::span(made->handle, made->size_bytes));
    if (operation.queue) add_certain(use_of(*made), Use::kAllocates, use_of(*made)->box);
    return;
  }
  buffer_type_ = type;
  const Object* whole = made->part_of == 0 ? nullptr : objects_.find(type, made->part_of);
  if (whole == nullptr) return;
  // Where an image's pixels lie in its buffer is not followed.
  made->created.has(Word::kImage) ? void(use_of(*whole)->is_blank = false)
                                  : void(made->use = use_of(*whole));
}

void AccessReader::read_release(const Operation& operation) {
  const api::Operand& operand = operation.clause(Word::kReleases).first();
  if (operation.has(Word::kInPool)) return tensors_.release(operation);
  if (operation.signature->kernel_parameter >= 0) {
    const Object* kernel = objects_.named_by(operation, operation.signature->kernel_parameter);
    if (kernel != nullptr && kernel->released) kernels_.erase(kernel->handle);
  }
  // A buffer lasts until its commands are done. Memory at an address goes at once.
  if (operand.type != nullptr) return;
  for (const uint64_t address : operation.value_of(operand).handles()) {
    const Object* freed = objects_.find(operand.type, address);
    if (freed != nullptr && (freed->use || operation.queue))
      add_certain(use_of(*freed), Use::kFrees, use_of(*freed)->box);
  }
}

void AccessReader::read_copy(const Operation& copy) {
  for (const Range& range : copy.ranges) read_range(range);
  if (copy.mapping != Operation::Mapping::kNone && touches.size() == 1) {
    if (copy.mapping != Operation::Mapping::kToRead) touches.front().access.use = Use::kWrites;
    // A new buffer is often mapped only to get pinned memory.
    touches.front().memory->is_blank = false;
  }
  // What is copied to a variable in a module may be a pointer.
  if (!copy.has(Word::kMaps) && !copy.has(Word::kOptional) &&
      std::ranges::none_of(copy.ranges, &Range::is_written))
    hides = Hides::kFromNowOn;
}

// Only then must what the host wrote reach the device.
void AccessReader::read_unmap(const Operation& unmap) {
  const api::Clause& unmaps = unmap.clause(Word::kUnmaps);
  const uint64_t pointer = unmap.value_of(unmaps[Word::kValue]).bits;
  const Object* buffer = unmaps.first().type == nullptr
                             ? nullptr
                             : objects_.named_by(unmap, unmaps.first().position());
  const std::shared_ptr<MemoryUse>* memory =
      buffer != nullptr ? &use_of(*buffer) : memory_at(pointer);
  if (memory == nullptr) return;
  std::vector<MemoryUse::Mapping>& mappings = (*memory)->mappings;
  const auto mapping = std::ranges::find(mappings, pointer, &MemoryUse::Mapping::pointer);
  if (mapping == mappings.end()) return;
  add_certain(*memory, Use::kWrites, mapping->access.box);
  mappings.erase(mapping);
}

void AccessReader::read_range(const Range& range) {
  if (range.base == 0 && range.is_written) hides = Hides::kNow;
  if (range.base == 0 || range.is_staged) return;
  const Use use = range.is_written ? Use::kWrites : Use::kReads;
  const int position = range.memory->position();
  if (range.is_at_pointer()) {
    if (!range.is_extent_known) return add_pointer(range.base, use, static_cast<size_t>(position));
    const std::shared_ptr<MemoryUse>* memory = memory_at(range.base);
    return add_certain(memory == nullptr ? elsewhere_ : *memory, use, Box::of(range, range.base),
                       position);
  }
  // Where a copy starts in a CUDA array is not followed.
  const Object* buffer = range.memory->type == buffer_type_ ? objects_.holder_of(range) : nullptr;
  if (buffer == nullptr) return;
  const std::shared_ptr<MemoryUse>& memory = use_of(*buffer);
  if (!range.is_extent_known) memory->is_blank = false;
  add_certain(memory, use,
              memory->is_image() ? Box::in_image(range) : Box::of(range, box_of(*buffer).start),
              position);
}

Access& AccessReader::add(const std::shared_ptr<MemoryUse>& memory, Use use, int argument) {
  // To copy one is faster than the compiler's way of clearing it.
  static const Access kBlank;
  Access& access = touches.emplace_back(memory, kBlank).access;
  access.use = use;
  access.argument = argument;
  return access;
}

void AccessReader::add_certain(const std::shared_ptr<MemoryUse>& memory, Use use, const Box& box,
                               int argument) {
  if (box.width == 0) return;
  Access& access = add(memory, use, argument);
  access.box = box;
  access.is_certain = true;
}

}  // namespace gputrace::model
