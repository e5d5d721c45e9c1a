#include "preload/python/layout.h"

#include "record/process/guarded_read.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

constexpr uintptr_t kInt = 4;

// Seven ints, padded for the pointer that follows them.
constexpr uintptr_t kSevenInts = (7 * kInt + kWord - 1) / kWord * kWord;

// 3.8 to 3.10, whose frames are objects.
Layout with_frame_objects(int minor) {
  constexpr uintptr_t kCodePointers = 2 * kWord + kSevenInts;
  const uintptr_t instruction = minor == 10 ? 11 * kWord + 2 * kInt : 13 * kWord;
  return {.minor = minor,
          .thread_frame = 3 * kWord,
          .frame_previous = 3 * kWord,
          .frame_code = 4 * kWord,
          .frame_instruction = instruction,
          .frame_locals = instruction + 64 * kInt,  // Past four ints and twenty blocks of three.
          .code_flags = 2 * kWord + 5 * kInt,
          .code_argument_count = 2 * kWord,
          .code_first_line = 2 * kWord + 6 * kInt,
          .code_file = kCodePointers + 7 * kWord,
          .code_name = kCodePointers + 8 * kWord,
          .code_line_table = kCodePointers + 9 * kWord};
}

constexpr Layout kPython311 = {.minor = 11,
                               .thread_frame = 3 * kWord + kSevenInts,
                               .cframe_frame = kWord,
                               .frame_previous = 6 * kWord,
                               .frame_code = 4 * kWord,
                               .frame_instruction = 7 * kWord,
                               .frame_locals = 8 * kWord + 2 * kInt,
                               .frame_is_entry = 8 * kWord + kInt,
                               .code_flags = 6 * kWord,
                               .code_argument_count = 6 * kWord + 2 * kInt,
                               .code_first_line = 6 * kWord + 6 * kInt,
                               .code_file = 8 * kWord + 12 * kInt,
                               .code_name = 9 * kWord + 12 * kInt,
                               .code_line_table = 11 * kWord + 12 * kInt};

constexpr Layout kPython312 = {.minor = 12,
                               .ascii_characters = 5 * kWord,
                               .wide_characters = 7 * kWord,
                               .thread_frame = 3 * kWord + kSevenInts,
                               .cframe_frame = 0,
                               .frame_previous = kWord,
                               .frame_code = 0,
                               .frame_instruction = 7 * kWord,
                               .frame_locals = 8 * kWord + 2 * kInt,
                               .frame_owner = 8 * kWord + kInt + 2,
                               .code_flags = 6 * kWord,
                               .code_argument_count = 6 * kWord + kInt,
                               .code_first_line = 6 * kWord + 5 * kInt,
                               .code_file = 8 * kWord + 12 * kInt,
                               .code_name = 9 * kWord + 12 * kInt,
                               .code_line_table = 11 * kWord + 12 * kInt};

// _Py_DebugOffsets is an array of 64-bit numbers. These are where its sections start.
struct Sections {
  size_t thread, frame, code, object, tuple, string;
};
constexpr Sections kSections313 = {19, 28, 34, 44, 50, 67};
constexpr Sections kSections314 = {22, 31, 39, 50, 56, 77};

std::optional<Layout> as_published(int minor, const Sections& at, uintptr_t runtime) {
  constexpr uint64_t kCookie = 0x7970677562656478;  // "xdebugpy"
  KnownPages pages;
  if (!MemoryGuard({}, pages).readable(runtime, (at.string + 4) * sizeof(uint64_t)) ||
      load<uint64_t>(runtime) != kCookie)
    return std::nullopt;
  const auto field = [&](size_t index) {
    return static_cast<uintptr_t>(load<uint64_t>(runtime + index * sizeof(uint64_t)));
  };
  const bool has_copies = field(2) != 0 && minor >= 14;
  const Layout layout = {.minor = minor,
                         .object_bytes = field(at.object),
                         .tuple_items = field(at.tuple + 1),
                         .ascii_characters = field(at.string + 3),
                         .wide_characters = field(at.string + 3) + 2 * kWord,
                         .string_kind_shift = has_copies ? 8U : 2U,
                         .thread_frame = field(at.thread + 4),
                         .frame_previous = field(at.frame + 1),
                         .frame_code = field(at.frame + 2),
                         .frame_instruction = field(at.frame + 3),
                         .frame_locals = field(at.frame + 4),
                         .frame_owner = field(at.frame + 5),
                         .frame_copy_index = has_copies ? field(at.frame + 7) : kNoField,
                         .code_flags = field(at.code + 6) - kInt,
                         .code_argument_count = field(at.code + 6),
                         .code_first_line = field(at.code + 5),
                         .code_file = field(at.code + 1),
                         .code_name = field(at.code + 2),
                         .code_line_table = field(at.code + 4),
                         .code_copies = has_copies ? field(at.code + 10) : kNoField};
  // Had a release moved a section, these would no longer agree.
  if (field(at.object + 1) != layout.object_type() || field(at.string + 1) != layout.string_state())
    return std::nullopt;
  return layout;
}

}  // namespace

std::optional<Layout> layout_of(int minor, uintptr_t runtime) {
  switch (minor) {
    case 8:
    case 9:
    case 10:
      return with_frame_objects(minor);
    case 11:
      return kPython311;
    case 12:
      return kPython312;
    case 13:
      return as_published(minor, kSections313, runtime);
    case 14:
      return as_published(minor, kSections314, runtime);
    default:
      return std::nullopt;
  }
}

}  // namespace gputrace::preload::python
