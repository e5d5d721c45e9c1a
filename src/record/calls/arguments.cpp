#include "record/calls/arguments.h"

#include <algorithm>

#include "record/calls/float_bits.h"
#include "record/calls/kernel_names.h"
#include "record/store/dictionary.h"

namespace gputrace::record {
namespace {

constexpr uint64_t kMostElements = 64;
constexpr uint64_t kMostStructs = 16;
constexpr uint64_t kMostInputBytes = 64;
constexpr uint64_t kMostOutputBytes = 256;
constexpr uint64_t kMostCharacters = uint64_t{64} * 1024;
constexpr uint64_t kMostTexts = 2048;
constexpr size_t kFallbackBytes = 2048;

size_t size_of(Element element, uint16_t layout) {
  switch (element) {
    case Element::kVoid:
    case Element::kI8:
    case Element::kU8:
    case Element::kChar:
    case Element::kByte:
      return 1;
    case Element::kI16:
    case Element::kU16:
      return 2;
    case Element::kI32:
    case Element::kU32:
    case Element::kF32:
      return 4;
    case Element::kI64:
    case Element::kU64:
    case Element::kF64:
      return 8;
    case Element::kStruct:
      return kLayouts[layout].size;
    default:
      return sizeof(void*);
  }
}

size_t alignment_of(Element element, uint16_t layout) {
  if (element != Element::kStruct) return size_of(element, layout);
  size_t widest = 1;
  for (const FieldInfo& field :
       std::span(kFields + kLayouts[layout].first_field, kLayouts[layout].field_count))
    widest = std::max(widest, alignment_of(field.element, field.layout));
  return widest;
}

Word load_word(uintptr_t address, size_t size) {
  switch (size) {
    case 1:
      return load<uint8_t>(address);
    case 2:
      return load<uint16_t>(address);
    case 4:
      return load<uint32_t>(address);
    default:
      return load<uint64_t>(address);
  }
}

void encode_real(format::Encoder& values, uint64_t bits) {
  values.marker(format::kReal);
  values.raw(&bits, sizeof bits);
}

}  // namespace

bool unpack_arguments(const FunctionInfo& function, uintptr_t fields, MemoryGuard& guard,
                      Word* arguments) {
  size_t offset = 0;
  for (const ParameterInfo& parameter : parameters_of(function)) {
    const Element element = parameter.form == Form::kValue ? parameter.element : Element::kWord;
    const size_t alignment = alignment_of(element, parameter.layout);
    const size_t size = size_of(element, parameter.layout);
    offset = (offset + alignment - 1) / alignment * alignment;
    if (!guard.readable(fields + offset, size)) return false;
    *arguments++ = element == Element::kStruct ? fields + offset : load_word(fields + offset, size);
    offset += size;
  }
  return true;
}

void ArgumentEncoder::encode_word(Element element, Word word) {
  switch (element) {
    case Element::kVoid:
    case Element::kStruct:
      return values_.marker(format::kNull);
    case Element::kI8:
      return values_.signed_number(static_cast<int8_t>(word));
    case Element::kI16:
      return values_.signed_number(static_cast<int16_t>(word));
    case Element::kI32:
      return values_.signed_number(static_cast<int32_t>(word));
    case Element::kI64:
      return values_.signed_number(static_cast<int64_t>(word));
    case Element::kISize:
      return values_.signed_number(static_cast<intptr_t>(word));
    case Element::kChar:
    case Element::kU8:
      return values_.number(static_cast<uint8_t>(word));
    case Element::kU16:
      return values_.number(static_cast<uint16_t>(word));
    case Element::kF32:
      return encode_real(values_, widen_float(static_cast<uint32_t>(word)));
    case Element::kF64:
      return encode_real(values_, word);
    case Element::kString:
      return encode_string(static_cast<uintptr_t>(word), 0, kFallbackBytes);
    case Element::kKernel:
      return encode_kernel(values_, static_cast<uintptr_t>(word), guard_);
    default:
      return values_.number(word);
  }
}

bool ArgumentEncoder::encode_before(size_t index) {
  const ParameterInfo& parameter = parameters_[index];
  const auto address = static_cast<uintptr_t>(arguments_[index]);
  if (parameter.form == Form::kValue) {
    if (parameter.element == Element::kStruct) {
      encode_stored(parameter.element, parameter.layout, address);
    } else {
      encode_word(parameter.element, arguments_[index]);
    }
    return false;
  }
  // Kernel arguments are set all the time, often from the heap. Asking the kernel about each would
  // cost more than the call, and a success will show that the library could read it.
  const bool deferred = parameter.element == Element::kByte && parameter.read_before &&
                        !parameter.read_after && address != 0 && !guard_.on_stack(address, 1);
  if (address != 0 && (deferred || !parameter.read_before)) {
    values_.marked(format::kAddress, address);
  } else {
    encode_pointee(index);
  }
  return deferred;
}

uint64_t ArgumentEncoder::count_in(int8_t index) const {
  const ParameterInfo& parameter = parameters_[index];
  Word word = arguments_[index];
  if (parameter.form != Form::kValue) {
    const size_t size = size_of(parameter.element, 0);
    const auto address = static_cast<uintptr_t>(word);
    word = guard_.readable(address, size) ? load_word(address, size) : 0;
  }
  const bool negative = (parameter.element == Element::kI32 && static_cast<int32_t>(word) < 0) ||
                        (parameter.element == Element::kI64 && static_cast<int64_t>(word) < 0);
  return negative ? 0 : word;
}

uint64_t ArgumentEncoder::length_of(const ParameterInfo& parameter) const {
  const uint64_t room = parameter.count_parameter == kNoParameter
                            ? parameter.fixed_count
                            : count_in(parameter.count_parameter);
  const bool reports_length = parameter.read_after && parameter.second_parameter != kNoParameter;
  return reports_length ? std::min(room, count_in(parameter.second_parameter)) : room;
}

void ArgumentEncoder::encode_pointee(size_t index) {
  const ParameterInfo& parameter = parameters_[index];
  const auto address = static_cast<uintptr_t>(arguments_[index]);
  if (address == 0) {
    values_.marker(format::kNull);
  } else if (parameter.form == Form::kPairs) {
    encode_pairs(parameter.element, address);
  } else if (parameter.form == Form::kArray && parameter.element == Element::kString) {
    encode_texts(parameter, address, length_of(parameter));
  } else if (parameter.form == Form::kArray) {
    const uint64_t count = length_of(parameter);
    const bool long_input =
        parameter.element == Element::kByte && !parameter.read_after && count > kMostInputBytes;
    if (long_input) values_.marked(format::kCut, count);
    encode_sequence(parameter.element, parameter.layout, address,
                    long_input ? kMostInputBytes : count);
  } else if (guard_.readable(address, size_of(parameter.element, parameter.layout))) {
    encode_stored(parameter.element, parameter.layout, address);
  } else {
    values_.marked(format::kUnreadable, address);
  }
}

void ArgumentEncoder::encode_stored(Element element, uint16_t layout, uintptr_t address) {
  if (element != Element::kStruct)
    return encode_word(element, load_word(address, size_of(element, layout)));
  values_.marked(format::kList, kLayouts[layout].field_count);
  for (const FieldInfo& field :
       std::span(kFields + kLayouts[layout].first_field, kLayouts[layout].field_count)) {
    if (field.count == 0) {
      encode_stored(field.element, field.layout, address + field.offset);
    } else {
      encode_sequence(field.element, field.layout, address + field.offset, field.count);
    }
  }
}

void ArgumentEncoder::encode_sequence(Element element, uint16_t layout, uintptr_t address,
                                      uint64_t count) {
  if (element == Element::kChar) {
    const auto text = guard_.text(address, static_cast<size_t>(std::min(count, kMostCharacters)));
    return text ? encode_text(values_, *text) : values_.marked(format::kUnreadable, address);
  }
  const uint64_t most = element == Element::kByte     ? kMostOutputBytes
                        : element == Element::kStruct ? kMostStructs
                                                      : kMostElements;
  const auto kept = static_cast<size_t>(std::min(count, most));
  const size_t size = size_of(element, layout);
  if (!guard_.readable(address, kept * size)) return values_.marked(format::kUnreadable, address);
  if (kept < count) values_.marked(format::kCut, count);
  if (element == Element::kByte) return values_.bytes(as_pointer(address), kept);
  values_.marked(format::kList, kept);
  for (size_t item = 0; item < kept; ++item) encode_stored(element, layout, address + item * size);
}

void ArgumentEncoder::encode_pairs(Element element, uintptr_t address) {
  const size_t size = size_of(element, 0);
  if (!guard_.readable(address, size)) return values_.marked(format::kUnreadable, address);
  size_t count = 0;
  while (count < kMostElements && guard_.readable(address + count * size, 2 * size) &&
         load_word(address + count * size, size) != 0) {
    count += 2;
  }
  encode_sequence(element, 0, address, count);
}

void ArgumentEncoder::encode_texts(const ParameterInfo& parameter, uintptr_t address,
                                   uint64_t count) {
  const auto kept = static_cast<size_t>(std::min(count, kMostTexts));
  if (!guard_.readable(address, kept * sizeof(void*)))
    return values_.marked(format::kUnreadable, address);
  const auto lengths = static_cast<uintptr_t>(
      parameter.second_parameter == kNoParameter ? 0 : arguments_[parameter.second_parameter]);
  if (kept < count) values_.marked(format::kCut, count);
  values_.marked(format::kList, kept);
  for (size_t item = 0; item < kept; ++item) {
    const size_t length =
        lengths == 0 ? 0 : guard_.read<size_t>(lengths + item * sizeof(size_t)).value_or(0);
    // Source may come a line at a time, and all the lines share one record.
    encode_string(load<uintptr_t>(address + item * sizeof(void*)), length,
                  4 * kFallbackBytes / kept);
  }
}

// A length of zero means that the text runs to its terminator.
void ArgumentEncoder::encode_string(uintptr_t address, size_t length, size_t fallback_bytes) {
  if (address == 0) return values_.marker(format::kNull);
  const auto text =
      guard_.text(address, length == 0 ? kLongestText + 1 : std::min(length, kLongestText + 1));
  if (!text) return values_.marked(format::kUnreadable, address);
  encode_text(values_, *text, fallback_bytes);
}

}  // namespace gputrace::record
