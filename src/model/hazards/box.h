#pragma once

#include <optional>

#include "model/operation.h"

namespace gputrace::model {

// The bytes of `slices` of `rows` of `width`. Rows and slices that touch are joined into one.
struct Box {
  uint64_t start = 0;
  uint64_t end = 0;  // Just past its last byte.
  uint64_t width = 0;
  uint64_t rows = 1;
  uint64_t pitch = 0;
  uint64_t slices = 1;
  uint64_t slice_pitch = 0;

  static Box span(uint64_t start, uint64_t size_bytes) {
    return {start, read::sum(start, size_bytes), size_bytes};
  }
  // `base` is where the range's pointer or buffer starts.
  static Box of(const Range& range, uint64_t base);
  // An image's layout is the driver's, so its pixels are placed as if its rows were very long.
  static Box in_image(const Range& range);
  static Box whole_image();

  bool operator==(const Box&) const = default;
  [[nodiscard]] bool is_solid() const { return rows == 1 && slices == 1; }
  [[nodiscard]] uint64_t size_bytes() const {
    return read::times(width, read::times(rows, slices));
  }
  // Whether each reaches past the other's start, though their rows may yet miss.
  [[nodiscard]] bool is_near(const Box& other) const {
    return start < other.end && other.start < end;
  }
  [[nodiscard]] bool covers(const Box& other) const {
    return is_solid() ? start <= other.start && other.end <= end : *this == other;
  }
  // Absent if they share none, or if that would take too long to find.
  [[nodiscard]] std::optional<uint64_t> first_shared_byte(const Box& other) const;

 private:
  [[nodiscard]] uint64_t first_byte_from(uint64_t address) const;
};

}  // namespace gputrace::model
