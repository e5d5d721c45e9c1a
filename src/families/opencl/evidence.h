#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "diagnose/rule.h"
#include "model/opencl_state.h"

// What the OpenCL rules ask of the model. Drivers disagree on which status each mistake gets, so
// the rules go by the arguments wherever those are wrong beyond doubt.
namespace gputrace::diagnose::opencl {

using model::braced;
using model::exact_bytes;
using model::grouped;
using model::Object;
using read::Value;
using Sizes = std::vector<uint64_t>;

// The bits of cl_mem_flags.
inline constexpr uint64_t kReadWrite = 0x1;
inline constexpr uint64_t kWriteOnly = 0x2;
inline constexpr uint64_t kReadOnly = 0x4;
inline constexpr uint64_t kUseHostPointer = 0x8;
inline constexpr uint64_t kAllocateHostPointer = 0x10;
inline constexpr uint64_t kCopyHostPointer = 0x20;
inline constexpr uint64_t kHostWriteOnly = 0x80;
inline constexpr uint64_t kHostReadOnly = 0x100;
inline constexpr uint64_t kHostNoAccess = 0x200;

// A confirmed reason that underlines one parameter.
Reason wrong(std::string_view parameter, std::string label, std::string why, std::string help);
Reason likely(Reason reason);

// These saturate, so that a size that wrapped around stays too large.
uint64_t sum(uint64_t one, uint64_t other);
uint64_t times(uint64_t one, uint64_t other);

bool launches(const Case& c);
// Null unless the call has this parameter and its object is known.
const Object* given(const Case& c, std::string_view parameter);
// Zero if it is not known.
uint64_t context_of(const Case& c, const Object& object);
// "the buffer made by clCreateBuffer at main.c:20 in main"
std::string described(const Case& c, const Object& object);

// Absent unless the call is aimed at exactly one device.
Value device_of(const Case& c);
std::string name_of(const Value& device);
// Of the devices that the call may use, the one with the highest value for `key`.
Value roomiest(const Case& c, std::string_view key);
// For each device that the call may use, a clause that starts with a semicolon.
std::string limits_of_devices(const Case& c);
// 100 * major + 10 * minor, from a text such as "OpenCL 1.2 vendor"; zero if there is none.
int version_in(std::string_view text);
bool has_extension(const Value& device, std::string_view extension);

// "CL_MEM_READ_ONLY", or the number if it has no name.
std::string enumerator_name(std::string_view type, uint64_t value);
bool is_enumerator(std::string_view type, uint64_t value);

// Of a buffer or a sub-buffer; zero for anything else.
uint64_t buffer_bytes(const Object* memory);

// An image as it was asked for, whichever function was used.
struct Image {
  uint64_t type = 0;
  uint64_t order = 0;
  uint64_t channel_type = 0;
  Sizes extent;  // Three sides; an array's length follows its last side, and the rest are 1.
  uint64_t row_pitch = 0;
  uint64_t slice_pitch = 0;

  static std::optional<Image> of(const read::Call& creation);

  [[nodiscard]] uint64_t pixel_bytes() const;  // Zero for an unknown format.
  [[nodiscard]] uint64_t size_bytes() const;
  [[nodiscard]] std::string format() const;  // "{CL_RGBA, CL_FLOAT}"
};

inline constexpr uint64_t kImage2d = 0x10f1;
inline constexpr uint64_t kImage3d = 0x10f2;
inline constexpr uint64_t kImage2dArray = 0x10f3;
inline constexpr uint64_t kImage1d = 0x10f4;
inline constexpr uint64_t kImage1dArray = 0x10f5;
inline constexpr uint64_t kImage1dBuffer = 0x10f6;

}  // namespace gputrace::diagnose::opencl
