// RLIMIT_DATA would not do: it counts libdw's mappings of libraries, which run to gigabytes, and a
// traced program would inherit it.
#include "viewer/memory_cap.h"

#include <fmt/format.h>
#include <malloc.h>

#include <cstdlib>
#include <new>
#include <utility>

#include "format/byte_size.h"
#include "read/input_error.h"
#include "text/wording.h"

namespace gputrace::viewer {
namespace {

constexpr uint64_t kDefaultCapBytes = uint64_t{2} << 30U;

// The viewer has one thread.
constinit uint64_t cap_bytes = UINT64_MAX;
constinit uint64_t held_bytes = 0;
constinit bool reached_cap = false;

void* allocate(size_t size) {
  if (held_bytes > cap_bytes || size > cap_bytes - held_bytes) {
    reached_cap = true;
    throw std::bad_alloc();
  }
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  held_bytes += malloc_usable_size(memory);
  return memory;
}

void release(void* memory) {
  held_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

void cap_memory() {
  const char* setting = std::getenv("GPUTRACE_VIEWER_MEMORY");
  const auto size =
      setting == nullptr || *setting == '\0' ? kDefaultCapBytes : format::parse_byte_size(setting);
  if (!size)
    throw read::InputError(
        fmt::format("GPUTRACE_VIEWER_MEMORY={} is not a size. Give one such as 8G.", setting));
  cap_bytes = *size;
}

std::string why_memory_ran_out() {
  const uint64_t cap = std::exchange(cap_bytes, UINT64_MAX);
  if (!reached_cap) return "out of memory. The trace may be damaged.";
  return fmt::format(
      "the trace needs more than {} of memory, so it may be damaged. If you trust it, set "
      "GPUTRACE_VIEWER_MEMORY to allow more.",
      rounded_bytes(cap));
}

}  // namespace gputrace::viewer

void* operator new(size_t size) { return gputrace::viewer::allocate(size); }
void operator delete(void* memory) noexcept { gputrace::viewer::release(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { gputrace::viewer::release(memory); }
