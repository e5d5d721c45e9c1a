// A CUDA launch gives pointers to its arguments, with no count and no sizes. The recorder has the
// sizes from the driver, or else reads a word through each, and the kernel's C++ name says the
// rest.

#include <fmt/format.h>

#include "format/addresses.h"
#include "model/launch.h"

namespace gputrace::model {
namespace {

using Kind = KernelArgument::Kind;
using read::Value;

// Older traces have this for every value that cannot be an address.
constexpr uint64_t kWithheld = 1;

// Every launch asks again.
const std::vector<KernelParameter>& parameters_of(std::string_view symbol) {
  constexpr size_t kMostKernels = 4096;
  static std::map<std::string, std::vector<KernelParameter>, std::less<>> known;
  if (!symbol.starts_with("_Z")) symbol = {};
  if (const auto found = known.find(symbol); found != known.end()) return found->second;
  if (known.size() == kMostKernels) known.clear();
  return known.emplace(symbol, parameters_in(kernel_name(symbol))).first->second;
}

void set_word(PassedValue& value, Kind kind, uint64_t word, size_t size_bytes = sizeof(uint64_t)) {
  value = {kind, value.parameter, word & ~uint64_t{0} >> (64 - 8 * size_bytes), size_bytes};
}

bool is_pointer(const KernelParameter& parameter) {
  return parameter.kind == KernelParameter::Kind::kBuffer;
}

void take_sized(const Value& recorded, PassedValue& value) {
  if (recorded.kind == Value::Kind::kAddress) return set_word(value, Kind::kHolder, recorded.bits);
  const std::optional<uint64_t> word = recorded.bytes_as_number();
  if (!word || recorded.data.empty()) return;
  // With only a size to go by, a zero may as well be a count.
  const bool looks_like_address =
      value.parameter->text.empty() && *word != 0 && format::may_be_address(*word);
  set_word(value,
           is_pointer(*value.parameter) || looks_like_address ? Kind::kPointer : Kind::kValue,
           *word, recorded.data.size());
}

void take_word(uint64_t word, PassedValue& value) {
  const uint64_t size_bytes = value.parameter->size_bytes;
  if (is_pointer(*value.parameter)) return set_word(value, Kind::kPointer, word);
  if (size_bytes != 0 && size_bytes <= sizeof word)
    return set_word(value, Kind::kValue, word, size_bytes);
  if (size_bytes == 0 && word != 0 && format::may_be_address(word))
    set_word(value, Kind::kHolder, word);
}

}  // namespace

std::vector<PassedValue> passed_values(const read::Call& launch, std::string_view symbol) {
  static const KernelParameter kBlank;
  const std::vector<KernelParameter>& parameters = parameters_of(symbol);
  const Value notes = notes_of_launch(launch);
  const std::vector<Value> sized = notes["values"].items();
  const std::vector<uint64_t> addresses = notes["pointers"].numbers();
  const bool has_only_addresses = !notes["stack_words"];
  const std::vector<uint64_t> words = notes[has_only_addresses ? "words" : "stack_words"].numbers();
  std::vector<PassedValue> values(std::max({parameters.size(), sized.size(), addresses.size()}));
  for (size_t index = 0; index < values.size(); ++index) {
    PassedValue& value = values[index];
    value.parameter = index < parameters.size() ? &parameters[index] : &kBlank;

    if (index < sized.size()) take_sized(sized[index], value);
    if (index < addresses.size() && addresses[index] > kWithheld)
      set_word(value, Kind::kPointer, addresses[index]);
    if (index < words.size() &&
        (!has_only_addresses || (is_pointer(*value.parameter) && words[index] != kWithheld)))
      take_word(words[index], value);
  }
  return values;
}

void read_passed_values(const read::Call& launch, std::string_view symbol,
                        std::vector<PassedValue>& values) {
  values = passed_values(launch, symbol);
}

std::optional<Decoded> decode_passed_values(const read::Call& launch) {
  if (launch.signature->role != Role::kLaunches || launch.signature->family == api::Family::kOpencl)
    return std::nullopt;
  const std::vector<PassedValue> values =
      passed_values(launch, launch.at(launch.signature->kernel_parameter).item(1).text());
  if (std::ranges::all_of(values,
                          [](const PassedValue& each) { return each.kind == Kind::kUnknown; }))
    return std::nullopt;
  Decoded list{Decoded::Kind::kList, "kernel_arguments", 0, {}, {}, 0};
  for (const PassedValue& each : values) {
    Decoded& part = list.parts.emplace_back();
    if (each.kind == Kind::kValue) {
      part = each.parameter->decode(each.bytes()).value_or(decode_plain(each.bytes()));
    } else if (each.kind != Kind::kPointer || each.word != 0) {
      part.kind = Decoded::Kind::kWord;
      part.text = each.kind == Kind::kPointer ? fmt::format("{:#x}", each.word) : "?";
    }
  }
  return list;
}

std::vector<Decoded> decode_notes(const read::Call& call) {
  std::vector<Decoded> notes = decode_plain(call.notes()).parts;
  // Programs read these two notes, which have only what may be an address.
  for (Decoded& note : notes) {
    const bool has_sizes = note.name == "values";
    if (!has_sizes && note.name != "stack_words") continue;
    note.parts.clear();
    for (const Value& item : call.notes()[note.name].items()) {
      const uint64_t word = !has_sizes ? item.number()
                            : item.data.size() == sizeof(uint64_t)
                                ? item.bytes_as_number().value_or(0)
                                : kWithheld;
      note.parts.push_back({Decoded::Kind::kUnsigned,
                            {},
                            format::may_be_address(word) ? word : kWithheld,
                            {},
                            {},
                            0});
    }
    note.name = has_sizes ? "pointers" : "words";
  }
  if (std::optional<Decoded> passed = decode_passed_values(call))
    notes.push_back(std::move(*passed));
  return notes;
}

std::vector<KernelPointer> kernel_pointers(const Operation& launch) {
  std::vector<KernelPointer> pointers;
  const std::vector<PassedValue> values = passed_values(launch, launch.kernel);
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index].kind == Kind::kPointer) pointers.push_back({index, values[index].word});
  }
  return pointers;
}

}  // namespace gputrace::model
