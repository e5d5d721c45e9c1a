// A CUDA launch gives pointers to its arguments, with no count and no sizes. The recorder has the
// sizes from the driver, or else reads a word through each, and the kernel's C++ name says the
// rest.

#include <fmt/format.h>

#include <charconv>

#include "format/addresses.h"
#include "format/uploads.h"
#include "model/launch.h"
#include "read/opened_traces.h"

namespace gputrace::model {
namespace {

using Kind = KernelArgument::Kind;
using read::Value;

// Older traces have this for every value that cannot be an address.
constexpr uint64_t kWithheld = 1;

// Of "std::array<char*, 3ul>" or PyTorch's older "at::detail::Array<char*, 3>"; else zero.
size_t pointer_count_of(std::string_view type) {
  const std::string_view name = take_until(type, '<');
  const std::string_view element = take_until(type, ',');
  if ((name != "std::array" && name != "at::detail::Array") || !element.ends_with('*') ||
      contains(element, '<') || contains(element, '(') || !type.ends_with('>'))
    return 0;
  type = trimmed(type);
  size_t count = 0;
  std::from_chars(type.begin(), type.end(), count);
  return std::min(count, PassedValue().held_pointers.size());
}

struct Kernel {
  std::vector<KernelParameter> parameters;
  std::vector<std::pair<size_t, size_t>> arrays;  // Of pointers: the parameter, and how many.

  explicit Kernel(std::string_view symbol) : parameters(parameters_in(kernel_name(symbol))) {
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (const size_t count = pointer_count_of(parameters[index].text))
        arrays.emplace_back(index, count);
    }
  }
};

// Every launch asks again, so a symbol is first looked for by its address.
const Kernel& kernel_of(std::string_view symbol) {
  struct Recent {
    std::string_view symbol;
    uint64_t opened_count = 0;
    const Kernel* kernel = nullptr;
  };
  constexpr size_t kMostKernels = 4096;
  static std::array<Recent, 4093> recent;
  static std::map<std::string, Kernel, std::less<>> known;
  if (!symbol.starts_with("_Z")) symbol = {};
  Recent& slot = recent[reinterpret_cast<uintptr_t>(symbol.data()) % recent.size()];
  if (slot.kernel != nullptr && slot.symbol.data() == symbol.data() &&
      slot.symbol.size() == symbol.size() && slot.opened_count == read::opened_trace_count)
    return *slot.kernel;
  auto found = known.find(symbol);
  if (found == known.end()) {
    if (known.size() == kMostKernels) {
      known.clear();
      recent = {};
    }
    found = known.emplace(symbol, symbol).first;
  }
  slot = {symbol, read::opened_trace_count, &found->second};
  return found->second;
}

struct Notes {
  Value sized, addresses, stack_words, old_words, arrays;

  explicit Notes(const Value& group) {
    for (read::ValueReader reader(group.data, group.texts); !reader.at_end();) {
      const std::string_view key = reader.next().text();
      Value* kept = key == "stack_words" ? &stack_words
                    : key == "arrays"    ? &arrays
                    : key == "values"    ? &sized
                    : key == "pointers"  ? &addresses
                    : key == "words"     ? &old_words
                                         : nullptr;
      const Value list = reader.next();
      if (kept != nullptr && list.kind == Value::Kind::kList) *kept = list;
    }
  }
};

read::ValueReader items_of(const Value& list) {
  return {list.kind == Value::Kind::kList ? list.data : "", list.texts};
}

void set_word(PassedValue& value, Kind kind, uint64_t word, size_t size_bytes = sizeof(uint64_t)) {
  value.kind = kind;
  value.word = word & ~uint64_t{0} >> (64 - 8 * size_bytes);
  value.size_bytes = size_bytes;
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

void take_array(size_t index, size_t count, const Value& arrays, PassedValue& value) {
  // An array of one is as small as a number.
  if (value.kind == Kind::kValue && value.size_bytes == sizeof value.word)
    set_word(value, Kind::kHolder, value.word);
  size_t held = 0;
  const auto hold = [&](uint64_t word) {
    if (word != 0 && format::may_be_address(word)) value.held_pointers.at(held++) = word;
  };
  if (value.kind == Kind::kHolder) hold(value.word);
  for (read::ValueReader all = items_of(arrays); !all.at_end();) {
    read::ValueReader words = items_of(all.next());
    if (words.next().number() != index) continue;
    for (size_t place = 1; place < count && !words.at_end(); ++place) hold(words.next().number());
    break;
  }
}

}  // namespace

void read_passed_values(const read::Call& launch, std::string_view symbol,
                        std::vector<PassedValue>& values) {
  static const KernelParameter kBlank;
  // To copy one is faster than the compiler's way of clearing it.
  static const PassedValue kNone;
  const Kernel& kernel = kernel_of(symbol);
  const Notes notes(notes_of_launch(launch));
  const bool has_only_addresses = !notes.stack_words;
  read::ValueReader sized = items_of(notes.sized);
  read::ValueReader addresses = items_of(notes.addresses);
  read::ValueReader words = items_of(has_only_addresses ? notes.old_words : notes.stack_words);
  values.clear();
  while (values.size() < kernel.parameters.size() || !sized.at_end() || !addresses.at_end()) {
    const size_t index = values.size();
    PassedValue& value = values.emplace_back(kNone);
    value.parameter = index < kernel.parameters.size() ? &kernel.parameters[index] : &kBlank;

    if (!sized.at_end()) take_sized(sized.next(), value);
    if (const uint64_t address = addresses.at_end() ? 0 : addresses.next().number();
        address > kWithheld)
      set_word(value, Kind::kPointer, address);
    if (words.at_end()) continue;
    const uint64_t word = words.next().number();
    const bool is_array =
        std::ranges::count(kernel.arrays, index, &std::pair<size_t, size_t>::first) != 0;
    if (!has_only_addresses || ((is_pointer(*value.parameter) || is_array) && word != kWithheld))
      take_word(word, value);
  }
  for (const auto& [index, count] : kernel.arrays)
    take_array(index, count, notes.arrays, values[index]);
}

std::vector<PassedValue> passed_values(const read::Call& launch, std::string_view symbol) {
  std::vector<PassedValue> values;
  read_passed_values(launch, symbol, values);
  return values;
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
    if (each.held_pointers[0] != 0) {
      part.kind = Decoded::Kind::kList;
      for (const uint64_t pointer : each.held_pointers) {
        if (pointer != 0)
          part.parts.push_back({Decoded::Kind::kWord, {}, 0, fmt::format("{:#x}", pointer), {}, 0});
      }
    } else if (each.kind == Kind::kValue) {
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
  std::erase_if(notes, [](const Decoded& note) { return note.name == "arrays"; });
  // Programs read these two notes, which have only what may be an address.
  for (Decoded& note : notes) {
    // A listing is no place for the program's data.
    if (note.name == format::kUploadNote)
      note = {Decoded::Kind::kUnsigned,
              "upload_bytes",
              std::max<uint64_t>(note.full_length, note.text.size()),
              {},
              {},
              0};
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
