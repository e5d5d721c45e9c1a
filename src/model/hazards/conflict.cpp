#include "model/hazards/conflict.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using Use = Access::Use;

// A range is padded by less than a group.
constexpr uint64_t kLargestGroup = 1024;

const Items& items_of(const Command& launch) {
  if (launch.items) return *launch.items;
  const read::Call& call = launch.call;
  // This may be asked for every launch, so it allocates nothing, as a Geometry would.
  const auto for_each_number = [](const read::Value& value, const auto& visit) {
    if (value.is_integer()) visit(value.bits);
    for (read::ValueReader all(value.kind == read::Value::Kind::kList ? value.data : "",
                               value.texts);
         !all.at_end();)
      visit(all.next().number());
  };
  Items items{1};
  size_t axis_count = 0;
  const auto multiply = [&](Word word) {
    for (const api::Operand& operand : call.clause(word).arguments)
      for_each_number(call.value_of(operand), [&](uint64_t side) {
        items.count = read::times(items.count, side);
        ++axis_count;
      });
  };
  multiply(Word::kGrid);
  if (call.signature->family == api::Family::kOpencl) {
    items.is_line = axis_count <= 1;
    for_each_number(call["global_work_offset"],
                    [&](uint64_t offset) { items.skipped = std::max(items.skipped, offset); });
  } else {
    multiply(Word::kGroup);
  }
  return *(launch.items = items);
}

// One element for each work-item. It is no bound, as a kernel may loop or skip.
Box probable_part(const Access& access, const MemoryUse& memory) {
  if (memory.is_image()) return access.box;
  if (!access.is_kernels()) return Box::span(access.box.start, 1);
  const Items& items = items_of(access.doer());
  const bool is_padded = access.count < items.count &&
                         items.count - access.count < std::min(kLargestGroup, access.count);
  return Box::span(read::sum(access.box.start, read::times(items.skipped, access.element_bytes)),
                   read::times(is_padded ? access.count : items.count, access.element_bytes));
}

// Whether they are the same, but for padding.
bool fits(const Box& part, const Box& box, const Access& pointer) {
  return part.start == box.start && part.end >= box.end &&
         part.end - box.end < std::min(kLargestGroup * pointer.element_bytes, box.end - box.start);
}

bool is_on_whole(const Access& pointer, const MemoryUse& memory) {
  const bool has_count = pointer.count * pointer.element_bytes == pointer.box.width;
  if (pointer.box.start != memory.box.start || memory.has_inner_pointers ||
      (pointer.has_integer && !has_count))
    return false;
  const Box part = probable_part(pointer, memory);
  return has_count ? part.covers(pointer.box) : fits(part, pointer.box, pointer);
}

// As an offset, one of its numbers would take it past the box, and just to the end of its memory.
bool may_start_after(const Box& box, const Access& pointer, const Box& part) {
  const uint64_t start = pointer.box.start + pointer.count * pointer.element_bytes;
  return box.end <= start &&
         fits(Box::span(start, part.width), Box::span(start, pointer.box.end - start), pointer);
}

// Programs give a kernel a whole buffer and have it work on a part, while they copy another.
Conflict conflict_with_certain(const Access& pointer, const Access& certain,
                               const MemoryUse& memory) {
  const Box& box = certain.box;
  if (box.covers(pointer.box) ||
      (memory.is_image() && box.size_bytes() >= memory.buffer->size_bytes))
    return Conflict::kLikely;
  if (!box.first_shared_byte(pointer.box)) return Conflict::kNone;
  const Box part = probable_part(pointer, memory);
  const bool has_start = box.first_shared_byte(Box::span(part.start, 1)).has_value();
  // What lies further on in an allocation may be another of a pool's blocks.
  const bool may_be_neighbour = memory.box.start != 0 && !has_start;
  const Conflict slight =
      may_be_neighbour && memory.is_in_parts ? Conflict::kNone : Conflict::kPossible;
  if (pointer.has_offset || !box.first_shared_byte(part)) return slight;
  // Where a range's offset leads depends on how much each work-item takes, which only a match
  // shows.
  if (part.start != pointer.box.start) {
    const bool matches = fits(part, box, pointer) || part.end == pointer.box.end;
    return matches && items_of(pointer.doer()).is_line ? Conflict::kLikely : slight;
  }
  if (is_on_whole(pointer, memory) || (has_start && (part.start != memory.box.start ||
                                                     (!pointer.has_integer && !memory.is_image()))))
    return Conflict::kLikely;
  if (may_start_after(box, pointer, part) || (!has_start && !box.is_solid())) return slight;
  // What is read back was meant to be computed, and no other launch can have done that.
  if (memory.writing_launches == 1 && certain.use == Use::kReads &&
      certain.place.time_ns > pointer.place.time_ns && !may_be_neighbour)
    return Conflict::kLikely;
  return memory.is_in_parts ? slight : Conflict::kLikelyIfWhole;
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
