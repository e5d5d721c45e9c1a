#include "read/call.h"

#include "read/process.h"

namespace gputrace::read {
namespace {

// The part of `deeper` from the first frame of `stack` outwards; absent if it lacks that frame.
Value outer_part(Value deeper, const Value& stack) {
  const uint64_t module = stack.item(0).number();
  const uint64_t offset = stack.item(1).number();
  for (ValueReader reader(deeper.data, deeper.texts); !reader.at_end(); deeper.bits -= 2) {
    deeper.data = reader.rest();
    const bool is_same_module = reader.next().number() == module;
    if (reader.next().number() == offset && is_same_module) return deeper;
  }
  return {};
}

// Most calls go without Python frames; but if the process died inside one, its ending has them.
Value completed_by_ending(const Call& call, const Value& stack) {
  const auto thread = call.process->threads().find(call.thread);
  if (!call.process->fact("python") || thread == call.process->threads().end()) return stack;
  for (const std::string_view topic : {"assertion", "abort", "signal", "exit"}) {
    const Value ending = call.process->fact(topic);
    if (ending["system_thread"].number() != thread->second.system_id) continue;
    const Value whole = outer_part(ending["stack"], stack);
    if (whole.bits > stack.bits) return whole;
  }
  return stack;
}

bool seek_output(ValueReader& reader, size_t position) {
  for (; !reader.at_end(); reader.skip()) {
    if (const Value key = reader.next(); key.kind == Value::Kind::kNumber && key.bits == position)
      return true;
  }
  return false;
}

}  // namespace

std::string_view Call::status_name() const {
  const api::Enumerator* known = known_status();
  return known == nullptr ? std::string_view() : known->name;
}

bool Call::status_is(api::Statuses names) const {
  const api::Enumerator* known = known_status();
  return known != nullptr && std::ranges::any_of(names, [&](std::string_view name) {
           return name == known->name || name == known->annotations.argument("same");
         });
}

bool Call::status_has(std::initializer_list<Word> classes) const {
  const api::Enumerator* known = known_status();
  return std::ranges::any_of(classes, [&](Word word) { return api::is(known, word); });
}

bool Call::is_any(api::Functions names) const {
  return std::ranges::any_of(names, [&](std::string_view each) { return each == name(); });
}

Value Call::value_of(const api::Operand::Factor& factor) const {
  Value value = factor.position < 0 ? Value{Value::Kind::kNumber, factor.constant, 0, {}, nullptr}
                                    : at(factor.position);
  for (const size_t index : factor.path) value = value.item(index);
  return value;
}

uint64_t Call::product_of(const api::Operand& operand) const {
  uint64_t product = 1;
  for (const api::Operand::Factor& factor : operand.factors) {
    const Value value = value_of(factor);
    uint64_t number = value.kind == Value::Kind::kNegative ? 0 : value.number();
    if (value.kind == Value::Kind::kList) {
      for (const Value& item : value.items()) number = sum(number, item.number());
    }
    product = times(product, value.full_length == 0 ? number : 0);
  }
  return product;
}

Value Call::input(size_t position) const {
  if (position >= signature->result_index()) return {};
  return ValueReader(process->from_argument(entry, position), &process->texts()).next();
}

Value Call::output(size_t position) const {
  ValueReader reader(returned, &process->texts());
  return seek_output(reader, position) ? reader.next() : Value{};
}

Value Call::at(int position) const {
  if (position < 0) return {};
  const auto index = static_cast<size_t>(position);
  const bool is_by_value =
      index < signature->result_index() &&
      signature->declaration.parameters[index].direction == api::Direction::kValue;
  ValueReader outputs(returned, &process->texts());
  return !is_by_value && seek_output(outputs, index) ? outputs.next() : input(index);
}

Value Call::notes() const { return ValueReader(returned, &process->texts()).rest_as_group(); }

Value Call::stack() const {
  const Value recorded =
      stack_id != 0 ? process->stack(stack_id) : ValueReader(entry, &process->texts()).next();
  return state == State::kNeverReturned ? completed_by_ending(*this, recorded) : recorded;
}

}  // namespace gputrace::read
