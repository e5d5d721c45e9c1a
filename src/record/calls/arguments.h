#pragma once

#include "format/encoder.h"
#include "record/calls/thread_log.h"
#include "record/function_table.h"
#include "record/process/guarded_read.h"

namespace gputrace::record {

// Fills `arguments` from a C struct that has a field for each parameter, as CUPTI passes them.
bool unpack_arguments(const FunctionInfo& function, uintptr_t fields, MemoryGuard& guard,
                      Word* arguments);

// Encodes arguments for as long as their shortcuts apply, and returns how many it has done.
template <class Values>
[[gnu::always_inline]] inline size_t encode_by_shortcuts(const FunctionInfo& function,
                                                         const Word* arguments,
                                                         const ThreadLog& log, Values& values) {
  const ParameterInfo* parameter = parameters_of(function).data();
  const size_t count = function.parameter_count;
  for (size_t index = 0; index < count; ++index, ++parameter) {
    const Word word = arguments[index];
    if (parameter->shortcut == Shortcut::kUnsigned) [[likely]] {
      values.number(word);
    } else if (parameter->shortcut == Shortcut::kFewBytes && word != 0) {
      const Word size = arguments[parameter->count_parameter];
      const auto address = static_cast<uintptr_t>(word);
      if (!is_on_live_stack(log, address)) return index;
      // A load wider than the program's own store would stall.
      if (size == sizeof(uint32_t)) {
        values.few_bytes(load<uint32_t>(address), sizeof(uint32_t));
      } else if (size - 1 < sizeof(uint64_t)) {
        values.few_bytes(load<uint64_t>(address), static_cast<size_t>(size));
      } else {
        return index;
      }
    } else if (parameter->shortcut == Shortcut::kInt) {
      values.signed_number(static_cast<int32_t>(word));
    } else if (parameter->shortcut != Shortcut::kNone && word == 0) {
      values.marker(format::kNull);
    } else if (parameter->shortcut == Shortcut::kAddress) {
      values.marked(format::kAddress, word);
    } else {
      return index;
    }
  }
  return count;
}

// Encodes a call's arguments, following pointers as the function's line says.
class ArgumentEncoder {
 public:
  ArgumentEncoder(const FunctionInfo& function, const Word* arguments, MemoryGuard& guard,
                  format::Encoder& values)
      : parameters_(kParameters + function.first_parameter),
        arguments_(arguments),
        guard_(guard),
        values_(values) {}

  // Returns true if reading the argument was deferred until the call has returned.
  bool encode_before(size_t index);

  // What a pointer argument leads to.
  void encode_pointee(size_t index);
  void encode_word(Element element, Word word);

 private:
  [[nodiscard]] uint64_t count_in(int8_t index) const;
  [[nodiscard]] uint64_t length_of(const ParameterInfo& parameter) const;
  void encode_stored(Element element, uint16_t layout, uintptr_t address);
  void encode_sequence(Element element, uint16_t layout, uintptr_t address, uint64_t count);
  void encode_pairs(Element element, uintptr_t address);
  void encode_texts(const ParameterInfo& parameter, uintptr_t address, uint64_t count);
  void encode_string(uintptr_t address, size_t length, size_t fallback_bytes);

  const ParameterInfo* parameters_;
  const Word* arguments_;
  MemoryGuard& guard_;
  format::Encoder& values_;
};

}  // namespace gputrace::record
