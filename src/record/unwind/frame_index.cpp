#include "record/unwind/frame_index.h"

#include <algorithm>

#include "record/unwind/dwarf_cursor.h"

namespace gputrace::record {
namespace {

uintptr_t search_index(AddressRange index, uintptr_t pc) {
  struct Row {
    int32_t function;
    int32_t entry;
  };
  constexpr uint8_t kRowsOfRelativeInt32 = 0x3b;
  DwarfCursor cursor(index);
  const auto [version, pointer_encoding, count_encoding, row_encoding] =
      cursor.fixed<std::array<uint8_t, 4>>();
  if (version != 1 || row_encoding != kRowsOfRelativeInt32) return 0;
  cursor.pointer(pointer_encoding);
  const uintptr_t count = cursor.pointer(count_encoding);
  if (count > (index.end - cursor.position()) / sizeof(Row)) return 0;
  const std::span rows(as_pointer<Row>(cursor.position()), count);
  const auto next =
      std::ranges::upper_bound(rows, static_cast<intptr_t>(pc - index.begin), {}, &Row::function);
  return next == rows.begin() ? 0 : index.begin + static_cast<uintptr_t>((next - 1)->entry);
}

AddressRange range_of(const Module& module, const ElfW(Phdr) & segment) {
  return {module.bias + segment.p_vaddr, module.bias + segment.p_vaddr + segment.p_memsz};
}

}  // namespace

AddressRange readable_segment_at(const Module& module, uintptr_t address) {
  for (const ElfW(Phdr) & segment : module.segments) {
    const bool readable = segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0;
    if (readable && range_of(module, segment).contains(address)) return range_of(module, segment);
  }
  return {};
}

AddressRange table_segment(const Module& module, uint32_t type) {
  const ElfW(Phdr)* segment = module.segment(type);
  if (segment == nullptr) return {};
  const AddressRange table = range_of(module, *segment);
  const bool is_mapped =
      readable_segment_at(module, table.begin).contains(table.begin, segment->p_memsz);
  return is_mapped ? table : AddressRange{};
}

uintptr_t find_frame_entry(const Module& module, uintptr_t pc) {
  return search_index(table_segment(module, PT_GNU_EH_FRAME), pc);
}

}  // namespace gputrace::record
