#include "preload/python/objects.h"

#include <algorithm>

namespace gputrace::preload::python {
namespace {

using namespace record;

void append_utf8(uint32_t point, Text& text) {
  // Python keeps each byte of a file's name that is not UTF-8 as one of these.
  const bool is_raw_byte = point < 0x80 || (point >= 0xdc80 && point <= 0xdcff);
  const size_t count = is_raw_byte ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  std::array<char, 4> bytes{};
  for (size_t index = count - 1; index > 0; --index, point >>= 6U)
    bytes[index] = static_cast<char>(0x80U | (point & 0x3fU));
  bytes[0] = static_cast<char>(count == 1 ? point : 0xff00U >> count | point);
  text << std::string_view(bytes.data(), count);
}

}  // namespace

bool Objects::check_with_kernel(uintptr_t address, size_t size) const {
  if (address < kPageBytes || address + size < address) return false;
  for (uintptr_t page = address / kPageBytes; page <= (address + size - 1) / kPageBytes; ++page) {
    if (pages_ == Pages::kCheckOnce && slot_of(page).load(std::memory_order_relaxed) == ~page)
      continue;
    KnownPages none;
    if (!MemoryGuard({}, none).readable(page * kPageBytes, 1)) return false;
    slot_of(page).store(~page, std::memory_order_relaxed);
  }
  return true;
}

std::string_view Objects::type_name(uintptr_t object) const {
  KnownPages none;
  return MemoryGuard({}, none).text(at(type_of(object) + layout.type_name()), 200).value_or("");
}

bool Objects::is_code(uintptr_t object) const {
  static constinit std::atomic<uintptr_t> code_type{UINTPTR_MAX};
  if (type_of(object) == code_type.load(std::memory_order_relaxed)) return true;
  if (type_name(object) != "code") return false;
  code_type.store(type_of(object), std::memory_order_relaxed);
  return true;
}

std::string_view Objects::bytes(uintptr_t object) const {
  constexpr size_t kLongest = size_t{16} << 20U;
  const size_t size = at(object + layout.object_length());
  const uintptr_t data = object + layout.bytes_data();
  if (size > kLongest || !readable(data, size)) return {};
  return {as_pointer<char>(data), size};
}

std::string_view Objects::text(uintptr_t string, Text& buffer) const {
  const uint32_t state = at<uint32_t>(string + layout.string_state()) >> layout.string_kind_shift;
  const size_t width = state & 7U;
  const bool is_compact = (state & 8U) != 0;
  const bool is_ascii = (state & 16U) != 0;
  uintptr_t data = string + layout.wide_characters;
  if (!is_compact) data = at(data);  // As in a subclass of str.
  if (is_compact && is_ascii) data = string + layout.ascii_characters;
  const size_t length = std::min<size_t>(at(string + layout.object_length()), sizeof buffer);
  if (!is_string(string) || width > sizeof(uint32_t) || !readable(data, length * width)) return {};
  buffer.clear();
  if (is_ascii) return (buffer << std::string_view(as_pointer<char>(data), length * width)).view();
  for (size_t index = 0; index < length; ++index) {
    uint32_t point = 0;
    std::memcpy(&point, as_pointer(data + index * width), width);
    append_utf8(point, buffer);
  }
  return buffer.view();
}

}  // namespace gputrace::preload::python
