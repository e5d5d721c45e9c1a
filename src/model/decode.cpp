#include "model/decode.h"

#include <fmt/format.h>

#include <bit>

#include "read/process.h"
#include "symbols/names.h"

namespace gputrace::model {
namespace {

using api::Type;
using read::Value;
using Kind = Decoded::Kind;

Decoded scalar(Kind kind, uint64_t bits) { return {kind, {}, bits, {}, {}, 0}; }

Decoded textual(Kind kind, std::string text) { return {kind, {}, 0, std::move(text), {}, 0}; }

Decoded address(uint64_t value) {
  return value == 0 ? Decoded{} : textual(Kind::kWord, fmt::format("{:#x}", value));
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

  [[nodiscard]] Decoded typed(const Value& value, std::string_view type_name) const {
    const Type* type = api::built_in_catalog().type(type_name, release_);
    if (type_name == "kernel" && value.item(1))
      return textual(Kind::kText, symbols::demangle(value.item(1).text()));
    if (value.is_integer()) return number(value, type_name, type);
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    const bool is_one_struct = type != nullptr && type->kind == Type::Kind::kStruct;
    return is_one_struct ? record(value, *type) : array(value, type_name);
  }

  [[nodiscard]] Decoded array(const Value& value, std::string_view type_name) const {
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    Decoded list = scalar(Kind::kList, 0);
    list.full_length = value.full_length;
    for (const Value& item : value.items()) list.parts.push_back(typed(item, type_name));
    return list;
  }

  [[nodiscard]] Decoded pairs(const Value& value, std::string_view key_type) const {
    if (value.kind != Value::Kind::kList) return decode_plain(value);
    const std::vector<Value> items = value.items();
    Decoded properties = scalar(Kind::kRecord, 0);
    for (size_t index = 0; index + 1 < items.size(); index += 2) {
      const bool looks_like_handle = items[index + 1].number() > 0xffffff;
      Decoded& property =
          properties.parts.emplace_back(typed(items[index + 1], looks_like_handle ? "ptr" : "u64"));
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
      decoded = textual(Kind::kText, std::string(value.data.substr(0, value.data.find('\0'))));
    } else if (size == 0 || value.data.size() % size != 0) {
      return decode_plain(value);
    } else {
      for (size_t offset = 0; offset < value.data.size(); offset += size) {
        decoded.parts.push_back(typed(
            number_at(value.data.substr(offset, size), query->answer_type), query->answer_type));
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
    for (const api::Parameter* field : type.recorded_fields()) {
      const Value item = value.item(fields.parts.size());
      fields.parts.push_back(field->is_array ? array(item, field->type) : typed(item, field->type));
      fields.parts.back().name = field->name;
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

// The type of a kernel's argument is not known, so it is shown by its size: a word may be a handle.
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

}  // namespace

Decoded decode_plain(const Value& value) {
  Decoded decoded;
  switch (value.kind) {
    case Value::Kind::kAbsent:
    case Value::Kind::kNull:
      return {};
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
      decoded = textual(Kind::kText, std::string(value.data));
      break;
    case Value::Kind::kList:
      decoded.kind = Kind::kList;
      for (const Value& item : value.items()) decoded.parts.push_back(decode_plain(item));
      break;
    case Value::Kind::kGroup: {
      decoded.kind = Kind::kRecord;
      const std::vector<Value> items = value.items();
      for (size_t index = 0; index + 1 < items.size(); index += 2) {
        if (!items[index].text().empty())
          decoded.parts.emplace_back(decode_plain(items[index + 1])).name = items[index].text();
      }
    }
  }
  decoded.full_length = value.full_length;
  return decoded;
}

Decoded decode_argument(const read::Call& call, size_t position) {
  const read::Signature& signature = *call.signature;
  const Value value = call.at(static_cast<int>(position));
  const Decoder decoder(call);
  if (position >= signature.result_index())
    return decoder.typed(value, signature.declaration.result);

  const api::Parameter& parameter = signature.declaration.parameters[position];
  Decoded decoded;
  if (parameter.type == "info") {
    const int asked = signature.declaration.index_of("param_name");
    const Type* queries = asked < 0 ? nullptr : signature.types[static_cast<size_t>(asked)];
    decoded = decoder.answer(
        value, queries == nullptr ? nullptr : queries->enumerator(call.at(asked).signed_number()));
  } else if (parameter.is_array) {
    decoded = parameter.bounds.front() == "pairs" ? decoder.pairs(value, parameter.type)
                                                  : decoder.array(value, parameter.type);
  } else if (parameter.name == signature.declaration.annotations.argument("status") &&
             !value.is_null() && call.state == read::Call::State::kReturned) {
    decoded = decoder.typed({call.status < 0 ? Value::Kind::kNegative : Value::Kind::kNumber,
                             static_cast<uint64_t>(int64_t{call.status}),
                             0,
                             {},
                             nullptr},
                            parameter.type);
  } else {
    decoded = decoder.typed(value, parameter.type);
  }
  decoded.name = parameter.name;
  return decoded;
}

std::string name_in(const read::Call& call, api::Key parameter) {
  const int position = call.signature->declaration.index_of(parameter);
  return position < 0 ? "" : to_text(decode_argument(call, static_cast<size_t>(position)), 400);
}

std::string to_text(const Decoded& value, size_t most) {
  const std::string_view more = value.full_length != 0 ? "..." : "";
  switch (value.kind) {
    case Kind::kNull:
      return "NULL";
    case Kind::kUnsigned:
      return std::to_string(value.bits);
    case Kind::kSigned:
      return std::to_string(static_cast<int64_t>(value.bits));
    case Kind::kReal:
      return fmt::format("{:g}", std::bit_cast<double>(value.bits));
    case Kind::kWord:
      return value.text + std::string(more);
    case Kind::kText:
      return in_quotes(value.text, most) + std::string(more);
    case Kind::kUnreadable:
      return value.text + " (unreadable)";
    case Kind::kList:
    case Kind::kRecord:
      break;
  }
  std::string text;
  for (const Decoded& part : value.parts) {
    if (text.size() > 3 * most) return "{" + text + ", ...}";
    // {x, y, z} needs no names.
    const bool shows_name =
        !part.name.empty() && (value.parts.size() != 3 || value.parts.front().name != "x");
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", shows_name ? part.name : "",
                        shows_name ? " = " : "", to_text(part, most));
  }
  return fmt::format("{{{}{}}}", text, more.empty() ? "" : ", ...");
}

}  // namespace gputrace::model
