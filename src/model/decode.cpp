#include "model/decode.h"

#include <fmt/format.h>

#include <bit>
#include <map>
#include <unordered_map>

#include "read/process.h"
#include "symbols/names.h"
#include "text/text_buffer.h"

namespace gputrace::model {
namespace {

using api::Type;
using read::Value;
using Kind = Decoded::Kind;

// Braces would first clear the whole of it, which takes longer than the rest of decoding a number.
Decoded scalar(Kind kind, uint64_t bits) {
  Decoded decoded;
  decoded.kind = kind;
  decoded.bits = bits;
  return decoded;
}

Decoded textual(Kind kind, std::string_view text) {
  Decoded decoded = scalar(kind, 0);
  decoded.text.append(text);
  return decoded;
}

Decoded address(uint64_t value) {
  if (value == 0) return scalar(Kind::kNull, 0);
  std::array<char, 18> text{'0', 'x'};
  return textual(Kind::kWord, {text.data(), std::to_chars(&text[2], text.end(), value, 16).ptr});
}

// A type's name with what the catalog says of it, which is null for one that is built in.
struct NamedType {
  std::string_view name;
  const Type* type = nullptr;
};

struct Field {
  const api::Parameter* declared;
  NamedType type;
};

// The catalog is slow to search, and never changes.
const std::vector<Field>& fields_of(const Type& type, int release) {
  static std::map<std::pair<const Type*, int>, std::vector<Field>> known;
  const auto [entry, is_new] = known.try_emplace({&type, release});
  if (!is_new) return entry->second;
  for (const api::Parameter* field : type.recorded_fields())
    entry->second.push_back(
        {field, {field->type, api::built_in_catalog().type(field->type, release)}});
  return entry->second;
}

Decoded flag_names(const Type& type, uint64_t value) {
  if (const api::Enumerator* exact = type.enumerator(static_cast<int64_t>(value)))
    return textual(Kind::kWord, exact->name);
  std::vector<std::string> names;
  for (const api::Enumerator& flag : type.enumerators) {
    const auto bits = static_cast<uint64_t>(flag.value);
    if (bits == 0 || (value & bits) != bits) continue;
    names.push_back(flag.name);
    value &= ~bits;
  }
  if (names.empty()) return scalar(Kind::kUnsigned, value);
  if (value != 0) names.push_back(fmt::format("{:#x}", value));
  return textual(Kind::kWord, fmt::to_string(fmt::join(names, " | ")));
}

class Decoder {
 public:
  explicit Decoder(const read::Call& call)
      : release_(call.signature->release), pointer_bytes_(call.process->header().pointer_bytes) {}

  [[nodiscard]] Decoded typed(const Value& value, const NamedType& named) const {
    if (value.is_integer()) return number(value, named.name, named.type);
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    if (named.name == "kernel" && value.item(1))
      return textual(Kind::kText, kernel_name(value.item(1).text()));
    const bool is_one_struct = named.type != nullptr && named.type->kind == Type::Kind::kStruct;
    return is_one_struct ? record(value, *named.type) : array(value, named);
  }

  [[nodiscard]] Decoded array(const Value& value, const NamedType& named) const {
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    Decoded list = scalar(Kind::kList, 0);
    list.full_length = value.full_length;
    list.parts.reserve(std::min<size_t>(value.bits, value.data.size()));
    for (read::ValueReader items(value.data, value.texts); !items.at_end();)
      list.parts.push_back(typed(items.next(), named));
    return list;
  }

  [[nodiscard]] Decoded pairs(const Value& value, const NamedType& key_type) const {
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    const std::vector<Value> items = value.items();
    Decoded properties = scalar(Kind::kRecord, 0);
    for (size_t index = 0; index + 1 < items.size(); index += 2) {
      const bool looks_like_handle = items[index + 1].number() > 0xffffff;
      Decoded& property = properties.parts.emplace_back(
          typed(items[index + 1], {looks_like_handle ? "ptr" : "u64"}));
      property.name = to_text(typed(items[index], key_type));
    }
    return properties;
  }

  // The answer to an OpenCL query, whose type is set by what was asked.
  [[nodiscard]] Decoded answer(const Value& value, const api::Enumerator* query) const {
    if (value.kind != Value::Kind::kBytes || query == nullptr) return decode_plain(value);
    Decoded decoded = scalar(Kind::kList, 0);
    const size_t size = size_of(query->answer_type);
    if (query->answer_type == "char") {
      decoded = textual(Kind::kText, value.data.substr(0, value.data.find('\0')));
    } else if (size == 0 || value.data.size() % size != 0) {
      return decode_plain(value);
    } else {
      const NamedType named{query->answer_type,
                            api::built_in_catalog().type(query->answer_type, release_)};
      for (size_t offset = 0; offset < value.data.size(); offset += size) {
        decoded.parts.push_back(
            typed(number_at(value.data.substr(offset, size), named.name), named));
      }
      if (!query->answer_is_array && decoded.parts.size() == 1) return decoded.parts.front();
    }
    decoded.full_length = value.full_length;
    return decoded;
  }

 private:
  static Decoded number(const Value& value, std::string_view type_name, const Type* type) {
    const bool is_address =
        type != nullptr ? type->kind == Type::Kind::kHandle && type->base.empty()
                        : type_name == "ptr" || type_name == "devptr" || type_name == "kernel";
    if (is_address) return address(value.bits);
    if (type != nullptr && type->kind == Type::Kind::kFlags) return flag_names(*type, value.bits);
    const api::Enumerator* known =
        type == nullptr ? nullptr : type->enumerator(value.signed_number());
    return known != nullptr ? textual(Kind::kWord, known->name) : decode_plain(value);
  }

  [[nodiscard]] Decoded record(const Value& value, const Type& type) const {
    Decoded fields = scalar(Kind::kRecord, 0);
    const std::vector<Field>& all = fields_of(type, release_);
    fields.parts.reserve(all.size());
    read::ValueReader items(value.data, value.texts);
    for (const Field& field : all) {
      const Value item = items.next();
      fields.parts.push_back(field.declared->is_array ? array(item, field.type)
                                                      : typed(item, field.type));
      fields.parts.back().name = field.declared->name;
    }
    return fields;
  }

  [[nodiscard]] std::string_view base_of(std::string_view type_name) const {
    const Type* type = api::built_in_catalog().type(type_name, release_);
    if (type == nullptr) return type_name;
    return type->kind == Type::Kind::kHandle && type->base.empty() ? "ptr"
                                                                   : std::string_view(type->base);
  }

  // Zero for a struct.
  [[nodiscard]] size_t size_of(std::string_view type_name) const {
    const std::string_view base = base_of(type_name);
    if (base.ends_with("size") || base.ends_with("ptr")) return pointer_bytes_;
    return base.ends_with("64") ? 8 : base.ends_with("32") ? 4 : 0;
  }

  [[nodiscard]] Value number_at(std::string_view bytes, std::string_view type_name) const {
    const uint64_t bits =
        Value{Value::Kind::kBytes, 0, 0, bytes, nullptr}.bytes_as_number().value_or(0);
    const int64_t extended =
        bytes.size() == 4 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
    const bool is_negative = base_of(type_name).starts_with('i') && extended < 0;
    return {is_negative ? Value::Kind::kNegative : Value::Kind::kNumber,
            is_negative ? static_cast<uint64_t>(extended) : bits,
            0,
            {},
            nullptr};
  }

  int release_;
  size_t pointer_bytes_;
};

// A kernel's argument whose type is not known is shown by its size: a word may be a handle.
Decoded raw_bytes(const Value& value) {
  if (const auto number = value.bytes_as_number();
      number && std::has_single_bit(value.data.size())) {
    return *number > 0xffffff ? address(*number) : scalar(Kind::kUnsigned, *number);
  }
  Decoded bytes =
      textual(Kind::kWord,
              fmt::format("<{:02x}>",
                          fmt::join(std::span(reinterpret_cast<const uint8_t*>(value.data.data()),
                                              value.data.size()),
                                    " ")));
  bytes.full_length = value.full_length;
  return bytes;
}

// A text, a list or a group.
Decoded plain_sequence(const Value& value) {
  Decoded decoded = textual(Kind::kText, value.text());
  decoded.full_length = value.full_length;
  if (value.kind == Value::Kind::kText) return decoded;
  decoded.kind = value.kind == Value::Kind::kList ? Kind::kList : Kind::kRecord;
  for (read::ValueReader items(value.data, value.texts); !items.at_end();) {
    const Value item = items.next();
    if (decoded.kind == Kind::kList) {
      decoded.parts.push_back(decode_plain(item));
    } else if (!items.at_end()) {
      const Value named = items.next();
      if (!item.text().empty()) decoded.parts.emplace_back(decode_plain(named)).name = item.text();
    }
  }
  return decoded;
}

Decoded decode_parameter(const read::Call& call, size_t position) {
  const read::Signature& signature = *call.signature;
  const api::Parameter& parameter = signature.declaration.parameters[position];
  const NamedType type{parameter.type, signature.types[position]};
  const Value value = call.at(static_cast<int>(position));
  const Decoder decoder(call);
  if (type.name == "info") {
    const int asked = signature.declaration.index_of("param_name");
    const Type* queries = asked < 0 ? nullptr : signature.types[static_cast<size_t>(asked)];
    return decoder.answer(
        value, queries == nullptr ? nullptr : queries->enumerator(call.at(asked).signed_number()));
  }
  if (parameter.is_array)
    return parameter.bounds.front() == "pairs" ? decoder.pairs(value, type)
                                               : decoder.array(value, type);
  if (parameter.direction != api::Direction::kValue && !value.is_null() &&
      call.state == read::Call::State::kReturned &&
      parameter.name == signature.declaration.annotations.argument("status")) {
    return decoder.typed({call.status < 0 ? Value::Kind::kNegative : Value::Kind::kNumber,
                          static_cast<uint64_t>(int64_t{call.status}),
                          0,
                          {},
                          nullptr},
                         type);
  }
  return decoder.typed(value, type);
}

void append_parts(TextBuffer& out, const Decoded& value, size_t most) {
  const size_t start = (out << '{').size();
  // {x, y, z} needs no names.
  const bool shows_names = value.parts.size() != 3 || value.parts.front().name != "x";
  bool is_cut = value.full_length != 0;
  for (const Decoded& part : value.parts) {
    if (out.size() - start > 3 * most) {
      is_cut = true;
      break;
    }
    if (out.size() != start) out << ", ";
    if (shows_names && !part.name.empty()) out << part.name << " = ";
    append_text(out, part, most);
  }
  out << (is_cut ? ", ...}" : "}");
}

}  // namespace

Decoded decode_plain(const Value& value) {
  switch (value.kind) {
    case Value::Kind::kAbsent:
    case Value::Kind::kNull:
      return scalar(Kind::kNull, 0);
    case Value::Kind::kNumber:
      return scalar(Kind::kUnsigned, value.bits);
    case Value::Kind::kNegative:
      return scalar(Kind::kSigned, value.bits);
    case Value::Kind::kReal:
      return scalar(Kind::kReal, value.bits);
    case Value::Kind::kAddress:
      return textual(Kind::kWord, fmt::format("&{:#x}", value.bits));
    case Value::Kind::kUnreadable:
      return textual(Kind::kUnreadable, fmt::format("{:#x}", value.bits));
    case Value::Kind::kBytes:
      return raw_bytes(value);
    case Value::Kind::kText:
    case Value::Kind::kList:
    case Value::Kind::kGroup:
      break;
  }
  return plain_sequence(value);
}

Decoded decode_argument(const read::Call& call, size_t position) {
  const read::Signature& signature = *call.signature;
  const bool is_result = position >= signature.result_index();
  Decoded decoded =
      is_result ? Decoder(call).typed(call.at(static_cast<int>(position)),
                                      {signature.declaration.result, signature.types.back()})
                : decode_parameter(call, position);
  if (!is_result) decoded.name.append(signature.declaration.parameters[position].name);
  return decoded;
}

std::string constant_name(const Type& type, uint64_t bits) {
  if (type.kind == Type::Kind::kFlags) return flag_names(type, bits).text;
  const api::Enumerator* known = type.enumerator(static_cast<int64_t>(bits));
  return known == nullptr ? "" : known->name;
}

std::string name_in(const read::Call& call, api::Key parameter) {
  const int position = call.signature->declaration.index_of(parameter);
  return position < 0 ? "" : to_text(decode_argument(call, static_cast<size_t>(position)), 400);
}

void append_text(TextBuffer& out, const Decoded& value, size_t most) {
  switch (value.kind) {
    case Kind::kNull:
      out << "NULL";
      return;
    case Kind::kUnsigned:
      out << value.bits;
      return;
    case Kind::kSigned:
      out << static_cast<int64_t>(value.bits);
      return;
    case Kind::kReal: {
      const std::string text = fmt::format("{:g}", std::bit_cast<double>(value.bits));
      out << text << (text.find_first_of(".en") == std::string::npos ? ".0" : "");
      return;
    }
    case Kind::kUnreadable:
      out << value.text << " (unreadable)";
      return;
    case Kind::kList:
    case Kind::kRecord:
      return append_parts(out, value, most);
    case Kind::kWord:
      out << value.text;
      break;
    case Kind::kText:
      out << '"' << std::string_view(value.text).substr(0, most)
          << (value.text.size() > most ? "...\"" : "\"");
  }
  if (value.full_length != 0) out << "...";
}

std::string to_text(const Decoded& value, size_t most) {
  TextBuffer text;
  append_text(text, value, most);
  return std::string(text.view());
}

std::string kernel_name(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  constexpr size_t kMostBytes = size_t{16} << 20U;
  static std::unordered_map<std::string, std::string> known;
  static size_t size_bytes = 0;
  if (size_bytes > kMostBytes) {
    known.clear();
    size_bytes = 0;
  }
  const auto [entry, is_new] = known.try_emplace(std::string(symbol));
  if (is_new) {
    entry->second = symbols::demangle(symbol);
    size_bytes += sizeof *entry + symbol.size() + entry->second.size();
  }
  return entry->second;
}

}  // namespace gputrace::model
