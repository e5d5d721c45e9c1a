#pragma once

#include "record/process/guarded_read.h"

namespace gputrace::record {

// Reads the encodings of .eh_frame. Past its end it gives zeros.
class DwarfCursor {
 public:
  explicit DwarfCursor(AddressRange range) : rest_(range) {}

  [[nodiscard]] bool at_end() const { return rest_.begin >= rest_.end; }
  [[nodiscard]] uintptr_t position() const { return rest_.begin; }

  template <class T>
  T fixed() {
    const DwarfCursor piece = take(sizeof(T));
    return piece.at_end() ? T{} : load<T>(piece.position());
  }

  DwarfCursor take(uintptr_t size) {
    if (!rest_.contains(rest_.begin, size)) {
      if (size != 0) rest_.begin = rest_.end;
      return DwarfCursor({});
    }
    rest_.begin += size;
    return DwarfCursor({rest_.begin - size, rest_.begin});
  }

  uintptr_t unsigned_number() { return variable_length(false); }
  intptr_t signed_number() { return static_cast<intptr_t>(variable_length(true)); }

  // The low bits of a DW_EH_PE encoding give the size, and the high bits what it is relative to.
  uintptr_t pointer(uint8_t encoding) {
    const uintptr_t base = (encoding & 0x70U) == 0x10 ? position() : 0;
    switch (encoding & 0x0fU) {
      case 0x1:
        return base + unsigned_number();
      case 0x2:
        return base + fixed<uint16_t>();
      case 0x3:
        return base + fixed<uint32_t>();
      case 0x9:
        return base + static_cast<uintptr_t>(signed_number());
      case 0xa:
        return base + static_cast<uintptr_t>(fixed<int16_t>());
      case 0xb:
        return base + static_cast<uintptr_t>(fixed<int32_t>());
      case 0x4:
      case 0xc:
        return base + static_cast<uintptr_t>(fixed<uint64_t>());
      default:
        return base + fixed<uintptr_t>();
    }
  }

 private:
  uintptr_t variable_length(bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte = 0;
    do {
      byte = fixed<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
    } while ((byte & 0x80U) != 0 && shift < 64);
    if (is_signed && (byte & 0x40U) != 0 && shift < 64) value |= ~uint64_t{0} << shift;
    return static_cast<uintptr_t>(value);
  }

  AddressRange rest_;
};

}  // namespace gputrace::record
