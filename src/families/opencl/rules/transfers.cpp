// Reading, writing, copying, filling and mapping.
#include <bit>

#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

bool is_transfer(const Case& c) { return c.call.role() == model::Role::kCopies; }

Verdict wrong_kind_of_memory(const Case& c) {
  for (const Key parameter :
       Keys{"buffer", "src_buffer", "dst_buffer", "image", "src_image", "dst_image"}) {
    const Object* memory = given(c, parameter);
    const bool wants_image = parameter.ends_with("image");
    if (memory == nullptr ||
        (wants_image ? buffer_bytes(memory) == 0 : !Image::of(memory->created)))
      continue;
    return wrong(parameter, wants_image ? "a buffer" : "an image",
                 fmt::format("its {} is {}, and this call needs {}", parameter,
                             described(c, *memory), wants_image ? "an image" : "a buffer"),
                 "use the ...Buffer calls for buffers and the ...Image calls for images");
  }
  return std::nullopt;
}

Verdict host_pointer_is_null(const Case& c) {
  for (const Key parameter :
       Keys{"ptr", "pattern", "fill_color", "dst_ptr", "src_ptr", "svm_ptr", "region", "origin",
            "src_origin", "dst_origin", "buffer_origin", "host_origin"}) {
    if (!is_transfer(c) || !c[parameter].is_null()) continue;
    return wrong(parameter, "null", fmt::format("its {} is null", parameter),
                 "pass the data's address, and check that it was allocated; an empty vector's "
                 "data() may be null");
  }
  return std::nullopt;
}

Verdict nothing_to_transfer(const Case& c) {
  if (!is_transfer(c) || !c.status_is({"CL_INVALID_VALUE"})) return std::nullopt;
  if (c["size"].is_null())
    return wrong("size", "zero", "the size is 0 bytes, which this driver refuses",
                 "skip the call when there is nothing to transfer");
  const Sizes region = c["region"].numbers();
  if (std::ranges::count(region, 0) == 0) return std::nullopt;
  return wrong("region", "a side of zero",
               fmt::format("the region {} has a zero in it", braced(region)),
               "use 1, not 0, for a dimension that is not used");
}

Verdict pitch_is_too_small(const Case& c) {
  const Sizes region = c["region"].numbers();
  if (!is_transfer(c) || region.size() != 3) return std::nullopt;
  const Object* memory = given(c, "image");
  const std::optional<Image> image = memory == nullptr ? std::nullopt : Image::of(memory->created);
  uint64_t least = times(region[0], image ? image->pixel_bytes() : 1);
  const uint64_t row = least;
  // Each row pitch is followed by its slice pitch.
  for (const api::Parameter& parameter : c.call.signature->declaration.parameters) {
    if (!parameter.name.ends_with("_pitch") || parameter.direction == api::Direction::kOut)
      continue;
    const uint64_t pitch = c[parameter.name].number();
    const bool is_row = parameter.name.ends_with("row_pitch");
    if (is_row) least = row;
    if (pitch != 0 && pitch < least) {
      return wrong(parameter.name, "under " + grouped(least),
                   fmt::format("{} is {}, and one {} of the region {} takes {}", parameter.name,
                               exact_bytes(pitch), is_row ? "row" : "slice", braced(region),
                               exact_bytes(least)),
                   "give pitches in bytes, or 0 for data with no padding");
    }
    least = times(std::max(pitch, row),
                  image && image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : region[1]);
  }
  return std::nullopt;
}

Verdict past_the_end(const Case& c) {
  for (const model::Range& range : c.call.ranges) {
    const Object* buffer = range.is_at_pointer() ? nullptr : c.model.objects().holder_of(range);
    const uint64_t size = buffer_bytes(buffer);
    const uint64_t last = std::max(range.reach_bytes(), range.offset_bytes);
    if (size == 0 || last <= size) continue;
    return wrong(range.extent->text, exact_bytes(last - size) + " too far",
                 fmt::format("{} from offset {} end at byte {}, and {} has {}",
                             exact_bytes(last - range.offset_bytes), grouped(range.offset_bytes),
                             grouped(last), described(c, *buffer), exact_bytes(size)),
                 "keep offset + size within the buffer; check that the buffer's size, the offset "
                 "and the size are all in bytes");
  }
  return std::nullopt;
}

Verdict past_the_end_of_svm(const Case& c) {
  for (const model::Range& range : c.call.ranges) {
    const Object* memory = range.is_at_pointer() && range.side != model::Range::Side::kHost
                               ? c.model.objects().holder_of(range)
                               : nullptr;
    if (memory == nullptr || memory->released) continue;
    const uint64_t offset = range.base - memory->handle;
    if (sum(offset, range.reach_bytes()) <= memory->size_bytes) continue;
    return wrong("size", "past the end",
                 fmt::format("its {} is at offset {} in {}, which has {}, and the size is {}",
                             range.memory->text, grouped(offset), described(c, *memory),
                             exact_bytes(memory->size_bytes), exact_bytes(range.reach_bytes())),
                 "keep the range within one allocation");
  }
  return std::nullopt;
}

Verdict svm_was_freed(const Case& c) {
  if (!contains(c.call.name(), "SVM")) return std::nullopt;
  for (const Key parameter : Keys{"dst_ptr", "src_ptr", "svm_ptr", "svm_pointer", "arg_value"}) {
    const Object* memory = c.model.objects().memory_at(c[parameter].bits);
    if (memory == nullptr || !memory->released) continue;
    // The host's allocator may have handed the same address out again.
    return likely(
        wrong(parameter, "freed",
              fmt::format("its {} ({:#x}) lies in {}, which {} had freed", parameter,
                          c[parameter].bits, described(c, *memory), c.describe(*memory->released)),
              "free it once, after its last use has finished"));
  }
  return std::nullopt;
}

Verdict ends_overlap(const Case& c) {
  if (c.call.ranges.size() != 2) return std::nullopt;
  struct End {
    const Object* buffer;
    uint64_t offset;
  };
  std::array<End, 2> ends{};
  for (const model::Range& range : c.call.ranges) {
    End& end = ends[range.is_written ? 1 : 0] = {
        range.is_at_pointer() ? nullptr : c.model.objects().holder_of(range), range.offset_bytes};
    if (end.buffer == nullptr || end.buffer->part_of == 0) continue;
    const read::Call& part = end.buffer->created;
    end = {c.model.objects().find(end.buffer->type, end.buffer->part_of),
           sum(end.offset, part.number_of(part.clause(Word::kCreates)[Word::kOffset]))};
  }
  const auto [low, high] = std::minmax(ends[0].offset, ends[1].offset);
  const bool says_so = c.status_is({"CL_MEM_COPY_OVERLAP"});
  std::string why;
  if (c["size"] && ends[0].buffer != nullptr && ends[0].buffer == ends[1].buffer &&
      high - low < c["size"].number()) {
    why = fmt::format("it copies {} from offset {} to offset {} of {}, so {} overlap",
                      exact_bytes(c["size"].number()), grouped(ends[0].offset),
                      grouped(ends[1].offset), described(c, *ends[0].buffer),
                      exact_bytes(c["size"].number() - (high - low)));
  } else if (says_so && c["src_origin"]) {
    why = fmt::format("the region {} at {} overlaps itself at {}", braced(c["region"].numbers()),
                      braced(c["src_origin"].numbers()), braced(c["dst_origin"].numbers()));
  } else if (says_so && c["src_ptr"]) {
    why = fmt::format("the {} at {:#x} overlap those at {:#x}", exact_bytes(c["size"].number()),
                      c["src_ptr"].bits, c["dst_ptr"].bits);
  } else {
    return std::nullopt;
  }
  return wrong(c["size"] ? Key("size") : Key("region"), "overlaps", why,
               "copy through a second buffer");
}

Verdict host_access_is_barred(const Case& c) {
  const Object* memory = given(c, c["image"] ? Key("image") : Key("buffer"));
  if (!is_transfer(c) || memory == nullptr) return std::nullopt;
  const uint64_t map = c["map_flags"].number();
  const bool reads = c["blocking_read"] || (map & CL_MAP_READ) != 0;
  const bool writes = c["blocking_write"] || (map & ~CL_MAP_READ) != 0;
  const uint64_t barred = (reads ? CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS : 0) |
                          (writes ? CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS : 0);
  const Object* parent = c.model.objects().named_by(memory->created, "buffer");
  for (const Object* holder : {memory, parent}) {
    const uint64_t flag = holder == nullptr ? 0 : holder->created["flags"].number() & barred;
    if (flag == 0) continue;
    return wrong(c["image"] ? Key("image") : Key("buffer"), "barred to the host",
                 fmt::format("the host may not {} {}: it has the flag {}",
                             reads && flag != CL_MEM_HOST_READ_ONLY ? "read" : "write",
                             described(c, *holder), enumerator_name("cl_mem_flags", flag)),
                 "make it without that flag, or copy through a buffer that the host may use");
  }
  return std::nullopt;
}

Verdict pattern_does_not_fit(const Case& c) {
  constexpr uint64_t kLargestPattern = 128;
  if (!is_transfer(c) || !c["pattern_size"].is_integer()) return std::nullopt;
  const uint64_t pattern = c["pattern_size"].number();
  const char* help =
      "use a pattern of 1, 2, 4, ... or 128 bytes that divides the offset and the size";
  if (!std::has_single_bit(pattern) || pattern > kLargestPattern) {
    return wrong("pattern_size", "not allowed",
                 fmt::format("the pattern has {}, which is not a power of two up to 128",
                             exact_bytes(pattern)),
                 help);
  }
  for (const Key parameter : Keys{"offset", "size", "svm_ptr"}) {
    if (c[parameter].bits % pattern == 0) continue;
    return wrong(parameter, "not a multiple",
                 fmt::format("its {}, {}, is not a multiple of the pattern's {}", parameter,
                             grouped(c[parameter].bits), exact_bytes(pattern)),
                 help);
  }
  return std::nullopt;
}

Verdict map_flags_invalid(const Case& c) {
  const std::string_view parameter = c.is("clEnqueueSVMMap") ? "flags" : "map_flags";
  if (!is_transfer(c) || c[parameter].number() <= CL_MAP_WRITE_INVALIDATE_REGION)
    return std::nullopt;
  return wrong(parameter, "not legal",
               fmt::format("the map flags are {}", model::name_in(c.call, parameter)),
               "pass CL_MAP_READ, CL_MAP_WRITE or both; or CL_MAP_WRITE_INVALIDATE_REGION alone");
}

Verdict pointer_is_not_mapped(const Case& c) {
  const Object* memory = c.is("clEnqueueUnmapMemObject") ? given(c, "memobj") : nullptr;
  if (memory == nullptr || !c.model.saw_everything()) return std::nullopt;
  const Sizes mapped = c.model.state<State>().mappings_of(memory->handle);
  if (std::ranges::count(mapped, c["mapped_ptr"].bits) != 0) return std::nullopt;
  return wrong(
      "mapped_ptr", "not mapped",
      fmt::format(
          "{:#x} is not a mapping of {}, which {}", c["mapped_ptr"].bits, described(c, *memory),
          mapped.empty() ? "is not mapped now" : fmt::format("is mapped at {:#x}", mapped.front())),
      "unmap once, with the very pointer that the map call returned");
}

const RuleSet kRules(
    kOpenCl, Priority::kArguments,
    {
        {.id = "cl-memory-wrong-kind",
         .explanation = "Buffers and images are both a cl_mem, but each has its own calls.",
         .failed = wrong_kind_of_memory},
        {.id = "cl-transfer-empty",
         .explanation = "No side of a region may be 0, and many drivers refuse a size of 0 too.",
         .failed = nothing_to_transfer},
        {.id = "cl-transfer-pointer-null",
         .explanation =
             "A transfer was given a null pointer for its data, its origin or its region.",
         .failed = host_pointer_is_null},
        {.id = "cl-transfer-pitch",
         .explanation = "A row pitch is 0 or at least a row of the region, in bytes; a slice pitch "
                        "is 0 or at least all its rows.",
         .failed = pitch_is_too_small},
        {.id = "cl-transfer-out-of-range",
         .explanation = "A read, write, copy, fill or map must lie within its buffer. Most often "
                        "the buffer's size was given in elements and the transfer's in bytes.",
         .failed = past_the_end},
        {.id = "cl-svm-out-of-range",
         .explanation = "A range of shared virtual memory must lie within one allocation.",
         .failed = past_the_end_of_svm},
        {.id = "cl-svm-freed",
         .explanation = "The call was given shared virtual memory that had been freed.",
         .failed = svm_was_freed},
        {.id = "cl-copy-overlap",
         .explanation = "The two ends of a copy may not overlap, even through two sub-buffers.",
         .failed = ends_overlap},
        {.id = "cl-host-access-barred",
         .explanation = "The CL_MEM_HOST_* flags promise that the host will not read or write the "
                        "memory, and the driver holds the program to that.",
         .failed = host_access_is_barred},
        {.id = "cl-fill-pattern",
         .explanation = "A fill's pattern is the size of an OpenCL type, and the range is a whole "
                        "number of patterns.",
         .failed = pattern_does_not_fit},
        {.id = "cl-map-flags-invalid",
         .explanation = "CL_MAP_WRITE_INVALIDATE_REGION excludes the other two map flags.",
         .failed = map_flags_invalid},
        {.id = "cl-unmap-not-mapped",
         .explanation = "An unmap takes a pointer that mapping the same object returned, once.",
         .failed = pointer_is_not_mapped},
    });

}  // namespace
}  // namespace gputrace::opencl
