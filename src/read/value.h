#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/layout.h"
#include "text/wording.h"

namespace gputrace::read {

// Stands for a text that was overwritten.
inline constexpr std::string_view kLostText = "(text lost)";

using Texts = std::unordered_map<uint64_t, std::string_view>;

// A view of one recorded value. Asking it for the wrong kind of thing gives an empty answer, so
// code that reads a strange or damaged trace needs no checks of its own.
struct Value {
  enum class Kind : uint8_t {
    kAbsent,
    kNull,
    kNumber,
    kNegative,
    kReal,
    kAddress,
    kUnreadable,
    kText,
    kBytes,
    kList,
    kGroup,
  };

  Kind kind = Kind::kAbsent;
  uint64_t bits = 0;         // A number, an address, or the length of a list.
  uint64_t full_length = 0;  // If only part was recorded.
  std::string_view data;
  const Texts* texts = nullptr;

  explicit operator bool() const { return kind != Kind::kAbsent; }
  [[nodiscard]] bool is_integer() const { return kind == Kind::kNumber || kind == Kind::kNegative; }
  // A null pointer or handle.
  [[nodiscard]] bool is_null() const {
    return kind == Kind::kNull || (kind == Kind::kNumber && bits == 0);
  }
  [[nodiscard]] uint64_t number() const { return is_integer() ? bits : 0; }
  [[nodiscard]] int64_t signed_number() const { return static_cast<int64_t>(number()); }
  [[nodiscard]] std::string_view text() const {
    return kind == Kind::kText ? data : std::string_view();
  }
  // Up to eight bytes, as the little-endian number that they spell.
  [[nodiscard]] std::optional<uint64_t> bytes_as_number() const;

  [[nodiscard]] std::vector<Value> items() const;
  [[nodiscard]] std::vector<uint64_t> numbers() const;
  // The same, but a single number gives a list of one.
  [[nodiscard]] std::vector<uint64_t> handles() const {
    return is_integer() ? std::vector{bits} : numbers();
  }
  [[nodiscard]] Value item(size_t index) const;

  // A group's value for a key. A key may repeat.
  [[nodiscard]] Value operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Value> all(std::string_view key) const;
};

// Reads values in turn. At the end, or at the first byte that makes no sense, it gives absent ones.
class ValueReader {
 public:
  ValueReader(std::string_view bytes, const Texts* texts) : rest_(bytes), texts_(texts) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] bool damaged() const { return damaged_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] Value rest_as_group() const { return {Value::Kind::kGroup, 0, 0, rest_, texts_}; }

  // Most values are numbers, and most of the viewer's time is spent here.
  Value next(int depth = 0) {
    if (!is_at_number()) return next_marked(depth);
    const uint64_t bits = number();
    return {damaged_ ? Value::Kind::kAbsent : Value::Kind::kNumber, bits, 0, {}, nullptr};
  }
  void skip(int depth = 0) { is_at_number() ? void(number()) : void(next_marked(depth)); }

  uint64_t number() {
    const auto marker =
        rest_.empty() ? uint8_t{format::kNull} : static_cast<uint8_t>(rest_.front());
    if (marker < format::kUnsigned) {
      rest_.remove_prefix(1);
      return marker;
    }
    return wide_number(marker - unsigned{format::kUnsigned});
  }

 private:
  [[nodiscard]] bool is_at_number() const {
    return !rest_.empty() && static_cast<uint8_t>(rest_.front()) < format::kNegative;
  }
  Value next_marked(int depth);
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) return fail().data;
    rest_.remove_prefix(size);
    return {rest_.data() - size, size};
  }
  Value fail();

  uint64_t wide_number(unsigned length) {
    if (length == 0 || length > sizeof(uint64_t) || length >= rest_.size()) return fail().bits;
    uint64_t value = 0;
    for (unsigned index = length; index > 0; --index)
      value = value << 8U | static_cast<uint8_t>(rest_[index]);
    rest_.remove_prefix(1 + length);
    return value;
  }

  std::string_view rest_;
  const Texts* texts_;
  bool damaged_ = false;
};

}  // namespace gputrace::read
