#include "model/hazards/box.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using read::sum;
using read::times;

constexpr uint64_t kImagePitch = uint64_t{1} << 32U;
constexpr uint64_t kImageSlicePitch = uint64_t{1} << 48U;

Box box_from(uint64_t start, const Range& range, uint64_t pitch, uint64_t slice_pitch) {
  if (range.size_bytes() == 0) return {};
  Box box{start,       0, range.width_bytes, range.rows, std::max(pitch, range.width_bytes),
          range.slices};
  box.slice_pitch = std::max(slice_pitch, times(box.pitch, box.rows));
  box.end = sum(sum(start, box.width),
                sum(times(box.rows - 1, box.pitch), times(box.slices - 1, box.slice_pitch)));
  if (box.end == UINT64_MAX) return {};
  if (box.slice_pitch == box.pitch * box.rows) box.rows *= std::exchange(box.slices, 1);
  if (box.pitch == box.width) box.width *= std::exchange(box.rows, 1);
  if (box.rows == 1) {
    box.rows = std::exchange(box.slices, 1);
    box.pitch = box.rows == 1 ? 0 : box.slice_pitch;
  }
  if (box.slices == 1) box.slice_pitch = 0;
  return box;
}

}  // namespace

Box Box::of(const Range& range, uint64_t base) {
  if (range.rows == 1 && range.slices == 1)
    return span(sum(base, range.offset_bytes), range.width_bytes);
  return box_from(sum(base, range.offset_bytes), range, range.pitch_bytes, range.slice_pitch_bytes);
}

Box Box::in_image(const Range& range) {
  const auto [x, y, z] = range.origin;
  return box_from(sum(x, sum(times(y, kImagePitch), times(z, kImageSlicePitch))), range,
                  kImagePitch, kImageSlicePitch);
}

Box Box::whole_image() { return span(0, UINT64_MAX); }

// Its `end`, if it has none.
uint64_t Box::first_byte_from(uint64_t address) const {
  if (address <= start) return start;
  if (address >= end || is_solid()) return std::min(address, end);
  const uint64_t slice_start = slices == 1 ? start : address - (address - start) % slice_pitch;
  const uint64_t row = (address - slice_start) / pitch;
  if (row < rows && (address - slice_start) % pitch < width) return address;
  return row + 1 < rows ? slice_start + (row + 1) * pitch : slice_start + slice_pitch;
}

std::optional<uint64_t> Box::first_shared_byte(const Box& other) const {
  // Rows of one pitch that miss each other twice always do.
  constexpr int kStepsForOnePitch = 4;
  constexpr int kMostSteps = 32;
  const bool repeats = pitch == other.pitch && slices == 1 && other.slices == 1;
  uint64_t address = std::max(start, other.start);
  for (int step = 0; step < (repeats ? kStepsForOnePitch : kMostSteps); ++step) {
    const uint64_t own = first_byte_from(address);
    address = other.first_byte_from(own);
    if (own >= end || address >= other.end) break;
    if (address == own) return own;
  }
  return std::nullopt;
}

}  // namespace gputrace::model
