// The part of AccessReader that reads launches, and the arguments that are set for them.

#include <algorithm>

#include "model/hazards/access_reader.h"

namespace gputrace::model {
namespace {

using Use = Access::Use;

constexpr uint64_t kMostArguments = 1024;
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
