#include "families/cuda/operand_layout.h"

namespace gputrace::cuda {

using read::times;
using read::Value;

Element element_of(int64_t type) {
  // Bytes, negative for a complex type.
  constexpr auto kSizes =
      std::to_array<int>({4, 8, 2, 1, -8, -16, -4, -2, 1, -2,  4, -8,  4, -8, 2, -4,
                          0, 0, 0, 0, 2,  -4,  2,  -4, 8, -16, 8, -16, 1, 1,  1});
  const int size =
      type >= 0 && type < std::ssize(kSizes) ? kSizes.at(static_cast<size_t>(type)) : 0;
  return {static_cast<uint64_t>(std::abs(size)), size < 0};
}

uint64_t dnn_element_bytes(int64_t type) {
  // The types that are vectors are left out.
  constexpr auto kSizes = std::to_array<uint64_t>({4, 8, 2, 1, 4, 0, 1, 0, 0, 2, 8, 0, 1, 1});
  return type >= 0 && type < std::ssize(kSizes) ? kSizes.at(static_cast<size_t>(type)) : 0;
}

Numbers::Numbers(const read::Call& call, const api::Operand& operand) {
  bool is_whole = true;
  const auto add = [&](const Value& value) {
    is_whole = is_whole && value.is_integer() && size_ < kMost;
    if (is_whole) numbers_[size_++] = value.signed_number();
  };
  for (const api::Operand::Factor& factor : operand.factors) {
    const Value value = call.value_of(factor);
    if (value.kind == Value::Kind::kList && value.full_length == 0) {
      for (read::ValueReader items(value.data, value.texts); !items.at_end();) add(items.next());
    } else if (value.kind != Value::Kind::kNull) {
      add(value);
    }
  }
  if (!is_whole) size_ = 0;
}

OperandLayout& OperandLayout::add_axis(int64_t count, int64_t stride) {
  is_empty_ |= count == 0;
  if (count < 0 || (count > 1 && stride < 0) || axis_count_ == axes_.size()) {
    doubt();
  } else if (count > 1 && stride != 0) {
    const Axis axis{static_cast<uint64_t>(count), static_cast<uint64_t>(stride)};
    size_t place = axis_count_++;
    for (; place > 0 && axes_[place - 1].stride > axis.stride; --place)
      axes_[place] = axes_[place - 1];
    axes_[place] = axis;
  }
  return *this;
}

void OperandLayout::give_to(model::Range& range) const {
  if (element_bytes_ == 0) return;
  std::array<Axis, 3> box = {{{1, 1}, {1, 0}, {1, 0}}};
  size_t last = 0;
  for (const Axis& axis : std::span(axes_).first(axis_count_)) {
    const uint64_t filled = times(box[last].count, box[last].stride);
    if (axis.stride == filled) {
      box[last].count = times(box[last].count, axis.count);
    } else if (axis.stride > filled && last + 1 < box.size()) {
      box[++last] = axis;
    } else {
      return;
    }
  }
  if (read::sum(range.base, times(times(box[last].count, box[last].stride), element_bytes_)) ==
      UINT64_MAX)
    return;
  range.width_bytes = box[0].count * element_bytes_;
  range.rows = box[1].count;
  range.pitch_bytes = box[1].stride * element_bytes_;
  range.slices = box[2].count;
  range.slice_pitch_bytes = box[2].stride * element_bytes_;
  range.is_extent_known = true;
}

}  // namespace gputrace::cuda
