#include "model/hazards/conflict.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Use = Access::Use;

// A range is padded by less than a group.
constexpr uint64_t kLargestGroup = 1024;

std::pair<uint64_t, uint64_t> items_of(const read::Call& launch) {
  const Geometry geometry = Geometry::of(launch);
  if (launch.signature->family != api::Family::kOpencl)
    return {read::times(product(geometry.grid), product(geometry.group)), 0};
  const std::vector<uint64_t> offset = launch["global_work_offset"].numbers();
  // The last axis moves furthest.
  uint64_t skipped = 0;
  for (size_t axis = std::min(offset.size(), geometry.grid.size()); axis-- > 0;)
    skipped = read::sum(read::times(skipped, geometry.grid[axis]), offset[axis]);
  return {product(geometry.grid), skipped};
}

// One element for each work-item. It is no bound, as a kernel may loop or skip.
Box probable_part(const Access& access, const MemoryUse& memory) {
  if (memory.is_image()) return access.box;
  if (!access.is_kernels()) return Box::span(access.box.start, 1);
  const Command& launch = access.doer();
  if (!launch.items) launch.items = items_of(launch.call);
  const auto [items, skipped] = *launch.items;
  return Box::span(read::sum(access.box.start, read::times(skipped, access.element_bytes)),
                   read::times(items, access.element_bytes));
}

bool is_on_whole(const Access& pointer, const MemoryUse& memory) {
  if (pointer.box.start != memory.box.start || (pointer.has_integer && !pointer.has_count))
    return false;
  const Box part = probable_part(pointer, memory);
  return part.covers(pointer.box) &&
         (pointer.has_count || part.end - pointer.box.end < kLargestGroup * pointer.element_bytes);
}

// Programs give a kernel a whole buffer and have it work on a part, while they copy another.
Conflict conflict_with_certain(const Access& pointer, const Access& certain,
                               const MemoryUse& memory) {
  const Box& box = certain.box;
  if (box.covers(pointer.box) ||
      (memory.is_image() && box.size_bytes() >= memory.buffer->size_bytes))
    return Conflict::kLikely;
  if (!box.first_shared_byte(pointer.box)) return Conflict::kNone;
  if (pointer.has_offset) return Conflict::kPossible;
  const Box part = probable_part(pointer, memory);
  const bool has_start = box.first_shared_byte(Box::span(part.start, 1)).has_value();
  // What lies further on in an allocation may be another of a pool's blocks.
  const bool may_be_neighbour = memory.box.start != 0 && !has_start;
  if (!box.first_shared_byte(part))
    return may_be_neighbour && memory.is_in_parts ? Conflict::kNone : Conflict::kPossible;

  const bool is_placed = (has_start && part.start != memory.box.start) ||
                         (!pointer.has_integer && !may_be_neighbour && !memory.is_image());
  // What is read back was meant to be computed, and no other launch can have done that.
  const bool is_only_source = memory.writing_launches == 1 && certain.use == Use::kReads &&
                              certain.place.time_ns > pointer.place.time_ns && !may_be_neighbour;
  if (is_on_whole(pointer, memory) || is_placed || is_only_source) return Conflict::kLikely;
  if (!memory.is_in_parts) return Conflict::kLikelyIfWhole;
  return may_be_neighbour ? Conflict::kNone : Conflict::kPossible;
}

}  // namespace

AccessTable::Span span_of(const Access& access, const MemoryUse& memory) {
  if (access.is_certain || access.is_pinned || !memory.is_in_parts || memory.is_image() ||
      is_on_whole(access, memory))
    return {access.box.start, access.box.end};
  if (memory.box.start != 0) return {access.box.start, access.box.start + 1};
  const Box part = probable_part(access, memory);
  return part.start < access.box.end
             ? AccessTable::Span{part.start, std::clamp(part.end, part.start + 1, access.box.end)}
             : AccessTable::Span{access.box.start, access.box.end};
}

Conflict conflict_between(const Access& one, const Access& other, const MemoryUse& memory) {
  const Use most = std::max(one.use, other.use);
  if (most == Use::kReads) return Conflict::kNone;
  if (one.is_certain && other.is_certain)
    return one.box.first_shared_byte(other.box) ? Conflict::kCertain : Conflict::kNone;
  if (!one.is_certain && !other.is_certain) {
    const bool shares =
        memory.box.start == 0 ? one.box.is_near(other.box) : one.box.start == other.box.start;
    return shares && most != Use::kUnknown ? Conflict::kPossible : Conflict::kNone;
  }
  const Conflict conflict = one.is_certain ? conflict_with_certain(other, one, memory)
                                           : conflict_with_certain(one, other, memory);
  return most == Use::kUnknown ? std::min(conflict, Conflict::kPossible) : conflict;
}

}  // namespace gputrace::model
