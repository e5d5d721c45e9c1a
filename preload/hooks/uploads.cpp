#include "preload/hooks/uploads.h"

#include "format/uploads.h"
#include "preload/deep/host_ends.h"
#include "preload/deep/sorted_table.h"
#include "preload/hooks/opencl_query.h"
#include "record/store/dictionary.h"

namespace gputrace::preload::uploads {
namespace {

using namespace record;
using deep::Parameters;

// A shorter one is among the call's arguments.
constexpr size_t kLongestRecordedArgument = 64;

struct Span {
  uintptr_t key = 0;  // Its address.
  size_t size_bytes = 0;
};

struct Kept {
  uint32_t text_id = 0;
  size_t size_bytes = 0;
};

constinit deep::SortedTable<Span> mappings;  // Those that may be written.
constinit thread_local Kept unmapped;

Kept keep(Span span) {
  const size_t size_bytes = std::min(span.size_bytes, longest_text());
  KnownPages pages;
  if (size_bytes == 0 || span.key == 0 || !MemoryGuard({}, pages).readable(span.key, size_bytes))
    return {};
  // It must never take the room of a kernel's source.
  return {intern_text({as_pointer<char>(span.key), size_bytes}, Life::kPassing), span.size_bytes};
}

uintptr_t word(const Parameters& parameters, std::string_view name) {
  const Parameters::Parameter* parameter = parameters.find(name);
  return parameter == nullptr ? 0 : static_cast<uintptr_t>(parameter->value);
}

// From the pointer that was given, to the last byte that is read through it.
Span reach_of(uintptr_t pointer, const deep::HostRange& range) {
  return range.start == 0 || pointer == 0 ? Span() : Span{pointer, range.last() - pointer + 1};
}

size_t image_bytes(const Invocation& invocation, const Parameters& parameters) {
  constexpr uint32_t kElementSize = 0x1111;
  constexpr uint32_t kWidth = 0x1114;
  const opencl::Query image(invocation.binding->module, "clGetImageInfo",
                            opencl::result_of(invocation.call));
  const auto ask = [&](uint32_t what) {
    return std::max<size_t>(image.value<size_t>(what).value_or(0), 1);
  };
  // In cl_image_desc, the type comes first; then the three sides, the layers and the two pitches.
  const uintptr_t described = word(parameters, "image_desc");
  const auto fields = described == 0 ? std::array<size_t, 7>{0,
                                                             0,
                                                             word(parameters, "image_height"),
                                                             word(parameters, "image_depth"),
                                                             0,
                                                             word(parameters, "image_row_pitch"),
                                                             word(parameters, "image_slice_pitch")}
                                     : load<std::array<size_t, 7>>(described);
  constexpr uint32_t kHeight = 0x1115;
  constexpr uint32_t kDepth = 0x1116;
  constexpr uint32_t kLayers = 0x1117;
  const size_t width_bytes = ask(kWidth) * ask(kElementSize);
  const size_t row_bytes = std::max(fields[5], width_bytes);
  const size_t slice_bytes = std::max(fields[6], row_bytes * ask(kHeight));
  return (ask(kDepth) * ask(kLayers) - 1) * slice_bytes + (ask(kHeight) - 1) * row_bytes +
         width_bytes;
}

Span opencl_code(const Parameters& parameters) {
  if (const uintptr_t code = word(parameters, "il")) return {code, word(parameters, "length")};
  KnownPages pages;
  MemoryGuard guard({}, pages);
  const uintptr_t binaries = word(parameters, "binaries");
  if (binaries == 0) return {};
  return {guard.read<uintptr_t>(binaries).value_or(0),
          guard.read<size_t>(word(parameters, "lengths")).value_or(0)};
}

Span opencl_data(const Invocation& invocation, const Parameters& parameters) {
  constexpr size_t kColourBytes = 16;
  if (const uintptr_t host = word(parameters, "host_ptr"))
    return {host, parameters.find("image_format") != nullptr ? image_bytes(invocation, parameters)
                                                             : word(parameters, "size")};
  if (const uintptr_t pattern = word(parameters, "pattern"))
    return {pattern, word(parameters, "pattern_size")};
  if (const uintptr_t colour = word(parameters, "fill_color")) return {colour, kColourBytes};
  if (const size_t size_bytes = word(parameters, "arg_size"); size_bytes > kLongestRecordedArgument)
    return {word(parameters, "arg_value"), size_bytes};
  // The source of a copy between pointers may be a device's, which the host must not touch.
  if (parameters.find("ptr") == nullptr) return {};
  const std::optional<deep::HostCopy> copy = deep::opencl_host_end(invocation, parameters, true);
  return copy ? reach_of(word(parameters, "ptr"), copy->range) : Span();
}

Span cuda_data(const Call& call, const Parameters& parameters) {
  constexpr int64_t kHostToDevice = 1;
  const uintptr_t source =
      word(parameters, parameters.number("kind") == kHostToDevice ? "src" : "srcHost");
  return source == 0 ? Span() : reach_of(source, deep::cuda_range(call, parameters, true));
}

void follow_mapping(const Call& call, const Parameters& parameters) {
  constexpr uint64_t kToRead = 1;
  const bool is_shared = parameters.find("svm_ptr") != nullptr;
  if (parameters.find("blocking_map") == nullptr ||
      (word(parameters, is_shared ? "flags" : "map_flags") & ~kToRead) == 0)
    return;
  deep::SortedTable<Span>::Access(mappings).put(
      {is_shared ? word(parameters, "svm_ptr") : opencl::result_of(call),
       word(parameters, "size")});
}

}  // namespace

void before_call(const Call& call) {
  unmapped = {};
  if (call.log == nullptr || call.depth != 0 ||
      symbol_of(*call.function).find("Unmap") == std::string_view::npos)
    return;
  const Parameters parameters(call);
  Span span;
  {
    deep::SortedTable<Span>::Access table(mappings);
    if (Span* known = table.find(word(parameters, "mapped_ptr") | word(parameters, "svm_ptr"))) {
      span = *known;
      table.erase({known, 1});
    }
  }
  unmapped = keep(span);
}

void note(const Invocation& invocation, bool succeeded, format::Encoder& notes) {
  const Call& call = invocation.call;
  if (call.depth != 0 || call.function->only_asks || call.function->launches) return;
  const Parameters parameters(call);
  const bool is_opencl = library_of(*call.function) == "opencl";
  Kept kept = std::exchange(unmapped, {});
  // Code that was refused is the evidence.
  if (is_opencl && call.function->builds) kept = keep(opencl_code(parameters));
  if (succeeded && kept.text_id == 0)
    kept = keep(is_opencl ? opencl_data(invocation, parameters) : cuda_data(call, parameters));
  if (succeeded && is_opencl) follow_mapping(call, parameters);
  if (kept.text_id == 0) return;
  notes.text(format::kUploadNote);
  if (kept.size_bytes > longest_text()) notes.marked(format::kCut, kept.size_bytes);
  notes.marked(format::kTextId, kept.text_id);
}

void forget_other_threads() { mappings.forget_holder(); }

}  // namespace gputrace::preload::uploads
