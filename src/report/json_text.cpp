#include "report/json_text.h"

#include <array>
#include <bit>

#include "report/json.h"

namespace gputrace::report {
namespace {

using model::Decoded;
using Kind = Decoded::Kind;

constexpr auto kIsEscaped = [] {
  std::array<uint8_t, 256> table{};
  for (size_t c = 0; c < table.size(); ++c)
    table[c] = c < ' ' || c > '~' || c == '"' || c == '\\' ? 1 : 0;
  return table;
}();

void append_serialized(TextBuffer& out, const Json& json) {
  out << serialize(json);
  out.truncate(out.size() - 1);
}

void append_recorded_part(TextBuffer& out, const Decoded& value) {
  if (value.kind == Kind::kRecord) return append_json(out, value.parts);
  if (value.kind != Kind::kList) return append_json(out, value.text);
  out << '[';
  for (const Decoded& part : value.parts) {
    if (&part != value.parts.data()) out << ',';
    append_json(out, part);
  }
  out << ']';
}

}  // namespace

bool needs_no_escapes(std::string_view text) {
  unsigned escaped = 0;
  for (const char c : text) escaped |= kIsEscaped[static_cast<uint8_t>(c)];
  return escaped == 0;
}

void append_json(TextBuffer& out, std::string_view text) {
  if (!needs_no_escapes(text)) return append_serialized(out, text);
  out << '"' << text << '"';
}

void append_json(TextBuffer& out, const Decoded& value) {
  if (value.kind == Kind::kNull) {
    out << "null";
  } else if (value.kind == Kind::kUnsigned) {
    out << value.bits;
  } else if (value.kind == Kind::kSigned) {
    out << static_cast<int64_t>(value.bits);
  } else if (value.kind == Kind::kReal) {
    append_serialized(out, std::bit_cast<double>(value.bits));
  } else if (value.kind == Kind::kUnreadable) {
    append_json(out << R"({"unreadable":)", value.text);
    out << '}';
  } else if (value.full_length == 0) {
    append_recorded_part(out, value);
  } else {
    append_recorded_part(out << R"({"start":)", value);
    out << R"(,"full_length":)" << value.full_length << '}';
  }
}

void append_json(TextBuffer& out, const std::vector<Decoded>& fields) {
  out << '{';
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    const auto has_its_name = [&](const Decoded& other) { return other.name == field->name; };
    if (std::any_of(fields.begin(), field, has_its_name)) continue;
    if (field != fields.begin()) out << ',';
    append_json(out, field->name);
    append_json(out << ':', *std::find_if(fields.rbegin(), fields.rend(), has_its_name));
  }
  out << '}';
}

}  // namespace gputrace::report
