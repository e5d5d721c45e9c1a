#include "model/hazards/access_reader.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Use = Access::Use;

constexpr uint64_t kMostArguments = 1024;

constexpr size_t kMostUsed = 50'000;  // This bounds the viewer's memory.
constexpr size_t kMostKernels = 65'536;
constexpr size_t kMostRepeats = 2048;
constexpr uint64_t kFewestRepeats = 8;
constexpr uint16_t kUsualElementBytes = 4;

Use use_by(const KernelParameter* parameter) {
  return parameter != nullptr && parameter->only_reads() ? Use::kReads : Use::kMayWrite;
}

uint16_t element_bytes_of(const KernelParameter* parameter) {
  const uint64_t size_bytes = parameter == nullptr ? 0 : parameter->type.size_bytes();
  return size_bytes == 0 ? kUsualElementBytes : static_cast<uint16_t>(size_bytes);
}

// A small integer is a float far below any that is written on purpose, or a NaN if it is negative.
bool is_integer_for_float(const ValueType& type, uint64_t bits, size_t size_bytes) {
  constexpr int64_t kLargest = int64_t{1} << 19U;
  if (type.kind != ValueType::Kind::kFloat || type.lanes != 1 || type.lane_bytes != size_bytes ||
      size_bytes < 4)
    return false;
  const int64_t integer = size_bytes == 4 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
  return integer != 0 && integer < kLargest && integer > -kLargest;
}

bool may_be_integer(const KernelParameter* parameter) {
  return parameter == nullptr || parameter->type.kind != ValueType::Kind::kFloat;
}

// A launch that the compiler wrote has had its arguments converted.
bool is_compilers(const read::Call& launch) {
  return launch.signature->declaration.symbol.starts_with("__");
}

// With no types to go by, any word that lies in an allocation is taken for a pointer.
bool is_untyped(std::string_view kernel) { return !kernel.empty() && !kernel.starts_with("_Z"); }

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

void AccessReader::read_launch(const Operation& launch) {
  declarations.reset();
  const bool is_kernel = launch.signature->kernel_parameter >= 0;
  if (is_kernel && launch.family() == api::Family::kOpencl) {
    read_set_arguments(launch);
  } else {
    read_unless_repeated(launch);
  }
  if (is_kernel && touches.size() > 1) tell_inputs(launch);
}

// Many inputs are not declared const, or their declaration is not in the trace. A kernel that is
// given blank memory is there to fill that, which is remembered for its later launches.
void AccessReader::tell_inputs(const Operation& launch) {
  const auto is_open = [](const Touch& each) { return each.access.use == Use::kMayWrite; };
  const auto is_stored_to = [](const Touch& each) {
    return each.access.parameter != nullptr &&
           each.access.parameter->use == KernelParameter::Use::kWritten;
  };
  const auto bit_of = [](const Touch& each) {
    return uint64_t{1} << static_cast<unsigned>(std::min(each.access.argument, 63));
  };
  if (std::ranges::count_if(touches, is_open) < 2) return;
  if (outputs_.size() == kMostKernels) outputs_.clear();
  uint64_t& outputs = outputs_[launch.kernel.data()];
  for (const Touch& touch : touches) {
    if (is_open(touch) && (touch.memory->is_blank || is_stored_to(touch))) outputs |= bit_of(touch);
  }
  for (Touch& touch : touches) {
    const KernelParameter* parameter = touch.access.parameter;
    // An OpenCL kernel whose declaration is hidden may well say const.
    const bool is_hidden =
        launch.family() == api::Family::kOpencl &&
        (parameter == nullptr || parameter->kind == KernelParameter::Kind::kUnknown);
    if (is_open(touch) && (outputs & bit_of(touch)) == 0 && (outputs != 0 || is_hidden))
      touch.access.use = Use::kUnknown;
  }
}

void AccessReader::read_unless_repeated(const Operation& launch) {
  const bool is_kernel = launch.signature->kernel_parameter >= 0;
  const auto read_anew = [&] { is_kernel ? read_passed_arguments(launch) : read_operands(launch); };
  // Where objects change all the time, as a pool's do, nothing is worth keeping.
  if (++launches_in_epoch_ < kFewestRepeats) return read_anew();
  repeats_.resize(kMostRepeats);
  const std::hash<std::string_view> hash;
  Repeat& repeat = repeats_[(hash(launch.entry) + hash(launch.returned)) % kMostRepeats];
  if (repeat.epoch == epoch_ && repeat.signature == launch.signature &&
      repeat.entry == launch.entry && repeat.returned == launch.returned) {
    touches = repeat.touches;
    misread = repeat.misread;
    hides = repeat.hides;
    return;
  }
  read_anew();
  repeat.entry = launch.entry;
  repeat.returned = launch.returned;
  repeat.signature = launch.signature;
  repeat.epoch = epoch_;
  repeat.touches = touches;
  repeat.misread = misread;
  repeat.hides = hides;
}

void AccessReader::read_operands(const Operation& launch) {
  model_.find_operands(launch, operands_);
  if (operands_.empty()) hides = Hides::kNow;
  for (const Range& range : operands_) read_range(range);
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

void AccessReader::read_setting(const Operation& setter) {
  const api::Clause& sets = setter.clause(Word::kSets);
  if (setter.family() != api::Family::kOpencl || !sets[Word::kIndex]) return;
  const auto input = [&](const api::Operand& operand) {
    return setter.input(static_cast<size_t>(operand.position()));
  };
  const uint64_t index = input(sets[Word::kIndex]).number();
  if (index >= kMostArguments) return;
  const auto [entry, is_new] = kernels_.try_emplace(input(sets.first()).number());
  Kernel& kernel = entry->second;
  if (is_new) {
    kernel.parameters = parameters_of(setter, objects_);
    if (!kernel.parameters.empty()) kernel.declarations = objects_.program_of(setter)->kernels;
    kernel.arguments.resize(kernel.parameters.size());
  }
  if (index >= kernel.arguments.size()) kernel.arguments.resize(index + 1);
  const KernelParameter* parameter =
      index < kernel.parameters.size() ? &kernel.parameters[index] : nullptr;
  Argument& argument = kernel.arguments[index];
  argument.memory.reset();
  argument.integer = 0;
  argument.is_known = true;

  const read::Value value = setter.value_of(sets[Word::kValue]);
  const uint64_t bits = value.is_integer() ? value.bits : value.bytes_as_number().value_or(0);
  if (bits == 0 || (parameter != nullptr && parameter->use == KernelParameter::Use::kNone &&
                    !parameter->takes_number()))
    return;
  const bool may_be_buffer = buffer_type_ != nullptr &&
                             value.data.size() == setter.process->header().pointer_bytes &&
                             (parameter == nullptr || !parameter->takes_number());
  const Object* buffer = may_be_buffer ? objects_.find(buffer_type_, bits) : nullptr;
  if (value.is_integer() || (buffer != nullptr && !buffer->released)) {
    const std::shared_ptr<MemoryUse>* memory =
        buffer == nullptr ? memory_at(bits) : &use_of(*buffer);
    // Shared virtual memory can hold pointers to more.
    if (buffer == nullptr) hides = Hides::kFromNowOn;
    if (memory == nullptr) return;
    argument.memory = *memory;
    argument.access.use = use_by(parameter);
    argument.access.element_bytes = element_bytes_of(parameter);
    argument.access.argument = static_cast<int>(index);
    argument.access.parameter = parameter;
    argument.access.box =
        buffer == nullptr ? Box::span(bits, (*memory)->box.end - bits) : box_of(*buffer);
    if (buffer != nullptr && (buffer->is_read_only || (*memory)->is_read_only) &&
        argument.access.use != Use::kReads) {
      argument.access.use = Use::kReads;
      // Drivers let a kernel write it all the same, and hashcat clears its buffers so.
      (*memory)->is_blank = false;
    }
  } else if (may_be_integer(parameter)) {
    argument.integer = bits;
    argument.is_offset = parameter != nullptr && parameter->is_offset;
  } else if (parameter->takes_number() &&
             is_integer_for_float(parameter->type, bits, value.data.size())) {
    misread = {static_cast<int>(index), parameter, bits, parameter->type.lane_bytes};
    declarations = kernel.declarations;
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

void AccessReader::read_set_arguments(const Operation& launch) {
  integers_.clear();
  const auto kernel = kernels_.find(launch.kernel_handle);
  // After a gap, the trace may lack any of its arguments.
  if (kernel == kernels_.end() || launch.process->has_gaps()) hides = Hides::kNow;
  if (kernel == kernels_.end()) return;
  declarations = kernel->second.declarations;
  bool has_offset = false;
  for (const Argument& argument : kernel->second.arguments) {
    if (argument.memory) touches.emplace_back(argument.memory, argument.access);
    if (argument.integer != 0 || !argument.is_known) integers_.push_back(argument.integer);
    has_offset = has_offset || (argument.is_offset && argument.integer != 0);
  }
  note_integers(has_offset);
}

bool AccessReader::is_spurious(const Access& access) const {
  return access.command && access.argument > 0 && access.is_kernels() &&
         is_untyped(access.doer().kernel) &&
         untyped_.lacks_argument(access.doer().call, static_cast<size_t>(access.argument));
}

void AccessReader::read_untyped_arguments(const Operation& launch) {
  untyped_.read(launch, words_);
  for (size_t index = 0; index < words_.size(); ++index) {
    const size_t count = touches.size();
    add_pointer(words_[index], Use::kMayWrite, index);
    // The upper half of a word may lie past a number of four bytes.
    if (touches.size() == count) integers_.push_back(words_[index] & UINT32_MAX);
  }
}

void AccessReader::read_passed_arguments(const Operation& launch) {
  using Kind = KernelArgument::Kind;
  integers_.clear();
  read_passed_values(launch, launch.kernel, values_);
  if (values_.empty()) hides = Hides::kNow;
  const bool has_no_types = is_untyped(launch.kernel);
  if (has_no_types && values_.empty()) read_untyped_arguments(launch);
  for (size_t index = 0; index < values_.size(); ++index) {
    const PassedValue& value = values_[index];
    const KernelParameter& parameter = *value.parameter;

    if (value.kind == Kind::kPointer || (has_no_types && value.kind == Kind::kHolder)) {
      add_pointer(value.word, use_by(&parameter), index, &parameter);
      // It may lead to more pointers.
      if (value.kind == Kind::kHolder || (!parameter.type && !parameter.text.empty()))
        hides = Hides::kNow;
    } else if (value.kind != Kind::kValue) {
      hides = Hides::kNow;
      integers_.push_back(0);

      // PyTorch puts a kernel's output first.
      Use use = launch.kernel.starts_with("_ZN2at6native") ? Use::kMayWrite : Use::kUnknown;
      for (const uint64_t address : value.held_pointers)
        add_pointer(address, std::exchange(use, Use::kUnknown), index);
    } else if (may_be_integer(&parameter)) {
      if (value.word != 0) integers_.push_back(value.word);
    } else if (is_integer_for_float(parameter.type, value.word, value.size_bytes) &&
               !is_compilers(launch)) {
      misread = {static_cast<int>(index), nullptr, value.word, parameter.type.lane_bytes};
    }
  }
  note_integers(false);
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

void AccessReader::add_pointer(uint64_t address, Use use, size_t argument,
                               const KernelParameter* parameter) {
  const std::shared_ptr<MemoryUse>* found = address == 0 ? nullptr : memory_at(address);
  if (found == nullptr) return;
  const MemoryUse& memory = **found;

  Access& access = add(*found, use, static_cast<int>(argument));
  access.box = Box::span(address, memory.box.end - address);
  access.element_bytes = element_bytes_of(parameter);
}

void AccessReader::note_integers(bool has_offset) {
  if (integers_.empty()) return;
  for (Touch& touch : touches) {
    Access& access = touch.access;
    access.has_integer = true;
    access.has_offset = has_offset;
    for (const uint64_t integer : integers_) {
      if (integer <= access.box.width / access.element_bytes)
        access.count = std::max(access.count, integer);
    }
  }
}

}  // namespace gputrace::model
