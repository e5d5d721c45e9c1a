// The values of a CUDA kernel's arguments. A launch gives only an array of pointers to them, with
// no count and no sizes.
#include "format/addresses.h"
#include "preload/hooks/cuda.h"
#include "preload/hooks/vendor_text.h"
#include "preload/settings.h"
#include "record/calls/kernel_names.h"
#include "record/id_table.h"
#include "record/process/library_query.h"

namespace gputrace::preload::cuda {
namespace {

using namespace record;

constexpr size_t kMostParameters = KernelArguments::kMost;
// Anything larger than a word, or of an odd size.
constexpr uint8_t kStruct = 15;

// Four bits for the size of each parameter, and zero past the last.
using Layout = std::array<uint64_t, kMostParameters / 16>;

// Shared without a lock: the check is mixed with the sizes, so a torn entry is a miss.
struct KnownLayout {
  std::atomic<uint64_t> check{0};
  std::array<std::atomic<uint64_t>, std::tuple_size_v<Layout>> sizes{};
};

constinit std::array<KnownLayout, 1024> layouts{};
// Most programs never have one.
constinit std::atomic<bool> has_layouts{false};

KnownLayout& slot_of(uint64_t kernel) { return layouts[mix(0, kernel) % layouts.size()]; }

uint64_t check_for(uint64_t kernel, const Layout& layout) {
  return mix(mix(kernel, layout[0]), layout[1]);
}

Layout layout_of(uint64_t kernel) {
  if (!has_layouts.load(std::memory_order_relaxed)) return {};
  const KnownLayout& slot = slot_of(kernel);
  const Layout layout = {slot.sizes[0], slot.sizes[1]};
  return slot.check == check_for(kernel, layout) ? layout : Layout{};
}

// Without the count we must ask until refused, and a program can read refusals in the driver's log.
size_t parameters_to_ask_about(uintptr_t kernel) {
  size_t count = 0;
  if (auto* get_count = library_function<int(uintptr_t, size_t*)>(0, "cuFuncGetParamCount"))
    return get_count(kernel, &count) == 0 ? std::min(count, kMostParameters) : 0;
  const bool has_log = library_function<void()>(0, "cuLogsDumpToMemory") != nullptr ||
                       !variable("CUDA_LOG_FILE").empty();
  return has_log && !sync_setting() ? 0 : kMostParameters;
}

// Only a demangler can tell which argument is the array, so the viewer does. Here it is any that
// starts like one.
void read_array(uintptr_t address, MemoryGuard& guard, KernelArguments& read) {
  const size_t start = read.array_count * read.array_length;
  if (start + read.array_length > read.arrays.size()) return;
  bool has_address = false;
  for (size_t index = 1; index < read.array_length; ++index) {
    const uintptr_t place = address + index * sizeof(uint64_t);
    // The array may be a shorter one, at the very end of the stack.
    const bool may_read = read.has_sizes ? guard.readable(place, sizeof(uint64_t))
                                         : guard.on_stack(place, sizeof(uint64_t));
    const uint64_t word = may_read ? load<uint64_t>(place) : 0;
    read.arrays[start + index] = format::may_be_address(word) ? word : 0;
    has_address |= read.arrays[start + index] != 0;
  }
  read.arrays[start] = read.count;
  if (has_address) ++read.array_count;
}

}  // namespace

void learn_parameter_layout(const Call& call) {
  if (call.log == nullptr || symbol_of(*call.function) != "cuModuleGetFunction") return;
  const auto kernel = load<uintptr_t>(static_cast<uintptr_t>(call.arguments[0]));
  // A C++ name tells the viewer as much, unless the arguments are kept off the stack.
  const bool asks =
      call.depth == 0 &&
      (sync_setting() || !std::string_view(as_pointer<char>(call.arguments[2])).starts_with("_Z"));
  const size_t count = asks ? parameters_to_ask_about(kernel) : 0;
  auto* describe = count != 0 ? library_function<int(uintptr_t, size_t, size_t*, size_t*)>(
                                    0, "cuFuncGetParamInfo")
                              : nullptr;
  Layout layout{};
  size_t offset = 0;
  size_t size = 0;
  for (size_t index = 0;
       describe != nullptr && index < count && describe(kernel, index, &offset, &size) == 0;
       ++index)
    layout[index / 16] |= uint64_t{size <= 8 && std::has_single_bit(size) ? size : kStruct}
                          << (index % 16 * 4);
  if (describe != nullptr) skip_driver_log();
  if (layout[0] == 0 && layout_of(kernel)[0] == 0) return;
  KnownLayout& slot = slot_of(kernel);
  slot.sizes[0] = layout[0];
  slot.sizes[1] = layout[1];
  slot.check = check_for(kernel, layout);
  has_layouts = true;
}

KernelArguments read_kernel_arguments(const Call& call) {
  KernelArguments read;
  const uintptr_t kernel = kernel_among(*call.function, call.arguments);
  const int array = kernel == 0 || call.depth != 0 ? -1 : call.function->kernel_arguments;
  if (array < 0 || call.arguments[array] == 0) return read;
  const Layout layout = layout_of(kernel);
  read.has_sizes = layout[0] != 0;
  read.array_length = pointer_array_length(kernel);

  KnownPages pages;
  MemoryGuard guard(live_stack(*call.log), pages);
  for (auto slot = static_cast<uintptr_t>(call.arguments[array]); read.count < kMostParameters;
       ++read.count, slot += sizeof slot) {
    const auto size = static_cast<uint8_t>(layout[read.count / 16] >> (read.count % 16 * 4) & 15U);
    // With no layout, the array is taken to end where it stops pointing into the stack.
    if (read.has_sizes ? size == 0
                       : !guard.on_stack(slot, sizeof slot) ||
                             !guard.on_stack(load<uintptr_t>(slot), sizeof(uint64_t)))
      break;
    const uintptr_t address = guard.read<uintptr_t>(slot).value_or(0);
    const size_t wanted = size == 0 || size == kStruct ? sizeof(uint64_t) : size;
    const bool is_readable = guard.readable(address, wanted);
    read.words[read.count] = 0;
    if (is_readable) std::memcpy(&read.words[read.count], as_pointer(address), wanted);
    read.sizes[read.count] = is_readable && size != kStruct ? size : 0;
    if (read.array_length > 1 && is_readable && read.sizes[read.count] == 0 &&
        format::may_be_address(read.words[read.count]))
      read_array(address, guard, read);
  }
  return read;
}

void note_kernel_arguments(const KernelArguments& read, format::Encoder& notes) {
  if (read.count == 0) return;
  notes.text(read.has_sizes ? "values" : "stack_words");
  notes.marked(format::kList, read.count);
  for (size_t index = 0; index < read.count; ++index) {
    const uint64_t word = read.words[index];
    if (!read.has_sizes) {
      notes.number(word);
    } else if (read.sizes[index] != 0) {
      notes.few_bytes(word, read.sizes[index]);
    } else {
      word != 0 && format::may_be_address(word) ? notes.marked(format::kAddress, word)
                                                : notes.marker(format::kNull);
    }
  }
  if (read.array_count == 0) return;
  notes.text("arrays");
  notes.marked(format::kList, read.array_count);
  for (size_t index = 0; index < read.array_count * read.array_length; ++index) {
    if (index % read.array_length == 0) notes.marked(format::kList, read.array_length);
    notes.number(read.arrays[index]);
  }
}

}  // namespace gputrace::preload::cuda
