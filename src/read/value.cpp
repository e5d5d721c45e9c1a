#include "read/value.h"

#include "read/limits.h"

namespace gputrace::read {
namespace {

using Kind = Value::Kind;

}  // namespace

Value ValueReader::fail() {
  damaged_ = true;
  rest_ = {};
  return {};
}

Value ValueReader::next_marked(int depth) {
  if (rest_.empty() || depth > kDeepestValue) return fail();
  const auto finish = [&](Kind kind, uint64_t bits, std::string_view data = {}) {
    return damaged_ ? Value{} : Value{kind, bits, 0, data, texts_};
  };
  const auto marker = static_cast<uint8_t>(rest_.front());
  if (marker < format::kNull)
    return finish(Kind::kNegative, ~wide_number(marker - unsigned{format::kNegative}));
  rest_.remove_prefix(1);
  switch (marker) {
    case format::kNull:
      return finish(Kind::kNull, 0);
    case format::kAddress:
      return finish(Kind::kAddress, number());
    case format::kUnreadable:
      return finish(Kind::kUnreadable, number());
    case format::kText:
      return finish(Kind::kText, 0, take(number()));
    case format::kBytes:
      return finish(Kind::kBytes, 0, take(number()));
    case format::kReal:
      return finish(Kind::kReal,
                    finish(Kind::kBytes, 0, take(sizeof(double))).bytes_as_number().value_or(0));
    case format::kTextId: {
      const auto found = texts_->find(number());
      return finish(Kind::kText, 0, found == texts_->end() ? kLostText : found->second);
    }
    case format::kCut: {
      const uint64_t full_length = number();
      Value value = next(depth + 1);
      value.full_length = damaged_ ? 0 : full_length;
      return value;
    }
    case format::kList: {
      const uint64_t count = number();
      const std::string_view start = rest_;
      for (uint64_t index = 0; index < count && !damaged_; ++index) skip(depth + 1);
      return finish(Kind::kList, count, start.substr(0, start.size() - rest_.size()));
    }
    case format::kGroup: {
      const std::string_view start = rest_;
      while (!damaged_ && !rest_.starts_with(static_cast<char>(format::kGroupEnd))) skip(depth + 1);
      take(1);
      return finish(Kind::kGroup, 0, start.substr(0, start.size() - rest_.size() - 1));
    }
    default:
      return fail();
  }
}

std::optional<uint64_t> Value::bytes_as_number() const {
  if (kind != Kind::kBytes || data.empty() || data.size() > sizeof(uint64_t)) return std::nullopt;
  uint64_t number = 0;
  std::memcpy(&number, data.data(), data.size());
  return number;
}

std::vector<Value> Value::items() const {
  std::vector<Value> found;
  if (kind != Kind::kList && kind != Kind::kGroup) return found;
  for (ValueReader reader(data, texts); !reader.at_end();) found.push_back(reader.next());
  return found;
}

std::vector<uint64_t> Value::numbers() const {
  std::vector<uint64_t> found;
  for (const Value& each : items()) found.push_back(each.number());
  return found;
}

Value Value::item(size_t index) const {
  if (kind != Kind::kList) return {};
  ValueReader reader(data, texts);
  for (; index > 0 && !reader.at_end(); --index) reader.skip();
  return reader.next();
}

Value Value::operator[](std::string_view key) const {
  for (ValueReader reader(kind == Kind::kGroup ? data : "", texts); !reader.at_end();) {
    if (reader.next().text() == key) return reader.next();
    reader.skip();
  }
  return {};
}

std::vector<Value> Value::all(std::string_view key) const {
  std::vector<Value> found;
  for (ValueReader reader(kind == Kind::kGroup ? data : "", texts); !reader.at_end();) {
    const bool matches = reader.next().text() == key;
    const Value value = reader.next();
    if (matches) found.push_back(value);
  }
  return found;
}

}  // namespace gputrace::read
