#pragma once

#include "api/names.h"
#include "read/signature.h"
#include "read/value.h"

namespace gputrace::read {

class Process;

// One call, entry and return together. It is a view into its trace, and cheap to copy.
struct Call {
  enum class State : uint8_t {
    kReturned,
    kNeverReturned,
    kUnwound,     // An exception, a cancellation or a longjmp went through it.
    kReturnLost,  // The trace is missing the part that would say.
  };

  const Process* process = nullptr;
  const Signature* signature = nullptr;
  uint64_t number = 0;  // From 1, on its thread.
  uint64_t parent = 0;  // The call it was made inside, or zero.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  int32_t status = 0;
  uint32_t thread = 0;
  uint32_t stack_id = 0;  // Zero if the stack is written out in `entry`.
  uint8_t depth = 0;
  State state = State::kNeverReturned;
  // It was kept only for having followed a failure, so the call that undid it may be missing.
  bool is_sample = false;
  std::string_view entry;     // The stack, then the arguments.
  std::string_view returned;  // Outputs and notes.

  [[nodiscard]] const std::string& name() const { return signature->name; }
  [[nodiscard]] bool succeeded() const { return state == State::kReturned && status == 0; }
  [[nodiscard]] bool failed() const { return state == State::kReturned && status != 0; }
  // Null unless it returned a status that the tables know.
  [[nodiscard]] const api::Enumerator* known_status() const {
    return state == State::kReturned ? signature->status(status) : nullptr;
  }
  [[nodiscard]] std::string_view status_name() const;
  // The runtime's name for a status stands for the driver's too.
  [[nodiscard]] bool status_is(api::Statuses names) const;
  [[nodiscard]] bool status_has(std::initializer_list<Word> classes) const;
  [[nodiscard]] bool is_any(api::Functions names) const;
  [[nodiscard]] bool has(Word word) const { return signature->has(word); }
  [[nodiscard]] const api::Clause& clause(Word word) const { return signature->meaning[word]; }
  [[nodiscard]] bool is(const Call& other) const {
    return process == other.process && thread == other.thread && number == other.number;
  }

  // An argument as it was passed in; for an output, that is only its address.
  [[nodiscard]] Value input(size_t position) const;
  // What came back for an argument, or for the result.
  [[nodiscard]] Value output(size_t position) const;
  // The output if there is one, else the input. Absent for -1.
  [[nodiscard]] Value at(int position) const;
  [[nodiscard]] Value operator[](api::Key parameter) const {
    return at(signature->declaration.index_of(parameter));
  }
  // The operand's first factor.
  [[nodiscard]] Value value_of(const api::Operand& operand) const {
    return operand ? value_of(operand.factors.front()) : Value{};
  }
  [[nodiscard]] Value value_of(const api::Operand::Factor& factor) const;
  // Its product, which saturates. A list counts as its sum.
  [[nodiscard]] uint64_t number_of(const api::Operand& operand, uint64_t otherwise = 0) const {
    return operand ? product_of(operand) : otherwise;
  }
  [[nodiscard]] uint64_t product_of(const api::Operand& operand) const;
  // The object that it creates, retains, releases, describes or sets.
  [[nodiscard]] Value subject() const { return at(signature->subject); }

  // A group of what the recorder added: limits, logs, free memory.
  [[nodiscard]] Value notes() const;
  // A list of module and offset, in turn.
  [[nodiscard]] Value stack() const;
};

// These saturate, so that a size that wrapped around stays too large.
inline uint64_t sum(uint64_t one, uint64_t other) {
  return __builtin_add_overflow(one, other, &one) ? UINT64_MAX : one;
}
inline uint64_t times(uint64_t one, uint64_t other) {
  return __builtin_mul_overflow(one, other, &one) ? UINT64_MAX : one;
}

}  // namespace gputrace::read
