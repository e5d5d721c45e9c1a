#pragma once

#include "model/operation.h"

// Where the elements of a vector, a matrix or a tensor lie.
namespace gputrace::cuda {

struct Element {
  uint64_t size_bytes = 0;  // Zero if it is unknown, or not whole bytes.
  bool is_complex = false;
};

// Of a cudaDataType.
Element element_of(int64_t type);
// Of a cudnnDataType_t.
uint64_t dnn_element_bytes(int64_t type);

// The factors of an annotation's argument, with the items of each array in its place. Empty if the
// trace lacks any of them.
class Numbers {
 public:
  static constexpr size_t kMost = 8;

  Numbers(const read::Call& call, const api::Operand& operand);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::span<const int64_t> all() const { return {numbers_.data(), size_}; }
  // -1 past the end.
  int64_t operator[](size_t index) const { return index < size_ ? numbers_[index] : -1; }

 private:
  std::array<int64_t, kMost> numbers_ = {};
  size_t size_ = 0;
};

class OperandLayout {
 public:
  // With no size of element, the extent is never known.
  OperandLayout() = default;
  explicit OperandLayout(uint64_t element_bytes) : element_bytes_(element_bytes) {}

  // In any order. The stride counts elements.
  OperandLayout& add_axis(int64_t count, int64_t stride);
  void doubt() { element_bytes_ = 0; }

  [[nodiscard]] bool is_empty() const { return is_empty_; }
  // Sets the range's extent, if rows and slices can give exactly these bytes.
  void give_to(model::Range& range) const;

 private:
  struct Axis {
    uint64_t count;
    uint64_t stride;
  };

  std::array<Axis, Numbers::kMost + 1> axes_ = {};  // By stride.
  size_t axis_count_ = 0;
  uint64_t element_bytes_ = 0;
  bool is_empty_ = false;
};

}  // namespace gputrace::cuda
