#include "preload/deep/host_ends.h"

#include "preload/deep/replacement.h"
#include "preload/deep/sorted_table.h"
#include "preload/hooks/opencl_query.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;
using Box = std::array<size_t, 3>;

struct Pinned {
  uintptr_t key;
  size_t size_bytes;
};

constinit SortedTable<Pinned> pinned;

// Zero if the call has none of these.
size_t first_of(const Parameters& parameters, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const auto value = parameters.number(name)) return static_cast<size_t>(*value);
  }
  return 0;
}

// A pitch of zero means packed. Empty if the range is.
HostRange range_of(uintptr_t base, const Box& origin, const Box& region, size_t pitch_bytes = 0,
                   size_t slice_pitch_bytes = 0) {
  if (base == 0 || region[0] == 0 || region[1] == 0 || region[2] == 0) return {};
  if (pitch_bytes == 0) pitch_bytes = region[0];
  if (slice_pitch_bytes == 0) slice_pitch_bytes = pitch_bytes * region[1];
  HostRange range{base + origin[0] + origin[1] * pitch_bytes + origin[2] * slice_pitch_bytes,
                  region[0],
                  region[1],
                  pitch_bytes,
                  region[2],
                  slice_pitch_bytes};
  if (pitch_bytes == region[0]) range.width_bytes *= std::exchange(range.rows, 1);
  return range;
}

// CUDA_MEMCPY2D and CUDA_MEMCPY3D are two of these, and then the extent.
struct EndIn2D {
  size_t x_bytes, y;
  uint32_t type;
  uintptr_t host, device, array;
  size_t pitch_bytes;
};
struct EndIn3D {
  size_t x_bytes, y, z, level;
  uint32_t type;
  uintptr_t host, device, array, reserved;
  size_t pitch_bytes, height;
};
// And so is cudaMemcpy3DParms.
struct RuntimeEnd {
  uintptr_t array;
  Box origin;
  uintptr_t pointer;
  size_t pitch_bytes, width_bytes, height;
};

template <class End>
uintptr_t pointer_in(const End& end) {
  constexpr uint32_t kHost = 1;
  constexpr uint32_t kUnified = 4;
  return end.type == kHost ? end.host : end.type == kUnified ? end.device : 0;
}

bool is_pinned(const HostRange& range) {
  if (range.start == 0) return false;
  const SortedTable<Pinned>::Access table(pinned);
  const std::span<Pinned> before = table.between(0, range.start + 1);
  return !before.empty() && range.last() - before.back().key < before.back().size_bytes;
}

}  // namespace

HostRange cuda_range(const Call& call, const Parameters& parameters, bool is_source) {
  const std::string_view type = parameters.all().front().type;
  const auto described = static_cast<uintptr_t>(call.arguments[0]);
  const size_t index = is_source ? 0 : 1;
  if (type == "in CUDA_MEMCPY2D") {
    const auto end = load<EndIn2D>(described + index * sizeof(EndIn2D));
    const auto extent = load<std::array<size_t, 2>>(described + 2 * sizeof end);
    return range_of(pointer_in(end), {end.x_bytes, end.y, 0}, {extent[0], extent[1], 1},
                    end.pitch_bytes);
  }
  if (type == "in CUDA_MEMCPY3D") {
    const auto end = load<EndIn3D>(described + index * sizeof(EndIn3D));
    return range_of(pointer_in(end), {end.x_bytes, end.y, end.z},
                    load<Box>(described + 2 * sizeof end), end.pitch_bytes,
                    end.pitch_bytes * end.height);
  }
  if (type == "in cudaMemcpy3DParms") {
    // With an array, the width counts elements, so only the start of each row is taken.
    const auto end = load<RuntimeEnd>(described + index * sizeof(RuntimeEnd));
    return range_of(end.array == 0 ? end.pointer : 0, end.origin,
                    load<Box>(described + 2 * sizeof end), end.pitch_bytes,
                    end.pitch_bytes * end.height);
  }
  const uintptr_t base = is_source ? first_of(parameters, {"src", "srcHost"})
                                   : first_of(parameters, {"dst", "dstHost"});
  return range_of(base, {},
                  {first_of(parameters, {"count", "ByteCount", "width"}),
                   static_cast<size_t>(parameters.number("height").value_or(1)), 1},
                  first_of(parameters, {is_source ? "spitch" : "dpitch"}));
}

std::optional<HostCopy> opencl_host_end(const Invocation& invocation, const Parameters& parameters,
                                        bool is_source) {
  constexpr uint32_t kMemoryType = 0x1100;
  constexpr uint32_t kArrayOfLines = 0x10F5;
  constexpr uint32_t kElementSize = 0x1111;
  const std::string_view symbol = symbol_of(*invocation.call.function);
  const bool has_one_end = symbol.starts_with(is_source ? "clEnqueueWrite" : "clEnqueueRead");
  if (!has_one_end && parameters.find("src_ptr") == nullptr) return std::nullopt;
  const auto box = [&](std::string_view name, const Box& otherwise) {
    const Parameters::Parameter* given = parameters.find(name);
    return given == nullptr || given->value == 0 ? otherwise
                                                 : load<Box>(static_cast<uintptr_t>(given->value));
  };
  Box region = box("region", {first_of(parameters, {"size"}), 1, 1});
  const size_t slice_pitch_bytes =
      first_of(parameters, {"host_slice_pitch", "input_slice_pitch", "slice_pitch"});
  if (const Parameters::Parameter* image = parameters.find("image")) {
    const auto ask = [&](std::string_view function) {
      return opencl::Query(invocation.binding->module, function,
                           static_cast<opencl::Handle>(image->value));
    };
    region[0] *= ask("clGetImageInfo").value<size_t>(kElementSize).value_or(0);
    // Drivers disagree on which pitch lies between its lines.
    if (ask("clGetMemObjectInfo").value<uint32_t>(kMemoryType) == kArrayOfLines) region[1] = 1;
  }
  const HostRange range = range_of(
      first_of(parameters, {"ptr", is_source ? "src_ptr" : "dst_ptr"}), box("host_origin", {}),
      region, first_of(parameters, {"host_row_pitch", "input_row_pitch", "row_pitch"}),
      slice_pitch_bytes);
  return range.start == 0 ? std::nullopt : std::optional(HostCopy{range, is_source});
}

std::optional<HostCopy> cuda_host_end(const Call& call, const Parameters& parameters) {
  const std::string_view symbol = symbol_of(*call.function);
  // Attributes can say that the source is read at once.
  if (symbol.find("Memcpy") == std::string_view::npos || parameters.find("attr") != nullptr)
    return std::nullopt;
  const HostRange source = cuda_range(call, parameters, true);
  const HostRange destination = cuda_range(call, parameters, false);
  const bool is_source = is_pinned(source);
  // From host to host, the call waits.
  if (is_source == is_pinned(destination) || parameters.number("kind") == 0) return std::nullopt;
  return HostCopy{is_source ? source : destination, is_source, true};
}

bool follow_pinning(const Call& call) {
  const std::string_view symbol = symbol_of(*call.function);
  const auto has = [&](std::string_view part) {
    return symbol.find(part) != std::string_view::npos;
  };
  if (!has("Host") || call.function->parameter_count == 0) return false;
  auto address = static_cast<uintptr_t>(call.arguments[0]);
  const bool allocates = has("HostAlloc") || has("allocHost") || has("AllocHost_v2");
  if (allocates || has("HostRegister")) {
    if (allocates) address = load<uintptr_t>(address);
    const auto size_bytes = static_cast<size_t>(call.arguments[1]);
    SortedTable<Pinned>::Access table(pinned);
    // What lay there went with its context.
    table.erase(table.between(address, address + size_bytes));
    if (!table.put({address, size_bytes})) record_gap(Gap::kUnwatched);
    return true;
  }
  if (!has("FreeHost") && !has("HostUnregister")) return false;
  SortedTable<Pinned>::Access table(pinned);
  if (Pinned* known = table.find(address)) table.erase({known, 1});
  return true;
}

void forget_pinned_holder() { pinned.forget_holder(); }

}  // namespace gputrace::preload::deep
