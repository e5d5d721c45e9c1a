#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace gputrace {

// For text that is built from millions of small pieces. Appending to a std::string is a call into
// the library, and formatting parses its pattern each time; this is inlined.
class TextBuffer {
 public:
  [[nodiscard]] std::string_view view() const { return {room_.data(), size_}; }
  [[nodiscard]] size_t size() const { return size_; }
  void truncate(size_t size) { size_ = size; }

  [[gnu::always_inline]] TextBuffer& operator<<(std::string_view text) {
    std::copy_n(text.data(), text.size(), room_for(text.size()));
    size_ += text.size();
    return *this;
  }

  [[gnu::always_inline]] TextBuffer& operator<<(char c) { return repeat(c, 1); }

  template <std::integral Number>
  TextBuffer& operator<<(Number number) {
    constexpr size_t kLongest = 20;
    char* start = room_for(kLongest);
    size_ += static_cast<size_t>(std::to_chars(start, start + kLongest, number).ptr - start);
    return *this;
  }

  [[gnu::always_inline]] TextBuffer& repeat(char c, size_t count) {
    std::fill_n(room_for(count), count, c);
    size_ += count;
    return *this;
  }

  // 1234 with 3 places is 1.234.
  TextBuffer& decimal(uint64_t units, size_t places) {
    const size_t start = size_;
    (*this << units).align_right(start, places + 1, '0') << '.';
    char* end = room_.data() + size_;
    std::copy_backward(end - places - 1, end - 1, end);
    *(end - places - 1) = '.';
    return *this;
  }

  // Pads what was added from `start` on.
  TextBuffer& align_right(size_t start, size_t width, char padding = ' ') {
    const size_t length = size_ - start;
    if (length >= width) return *this;
    repeat(padding, width - length);
    char* first = room_.data() + start;
    std::copy_backward(first, first + length, first + width);
    std::fill_n(first, width - length, padding);
    return *this;
  }

 private:
  [[gnu::always_inline]] char* room_for(size_t count) {
    if (room_.size() - size_ < count) grow(count);
    return room_.data() + size_;
  }

  [[gnu::noinline]] void grow(size_t count) {
    room_.resize(size_ + count + std::clamp<size_t>(size_, 64, size_t{1} << 20U));
  }

  std::string room_;
  size_t size_ = 0;
};

}  // namespace gputrace
