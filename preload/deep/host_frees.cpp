// Stands in front of whichever allocator the program has. Only imports are pointed here, and only
// under --deep, so an ordinary run never comes this way.
#include "preload/deep/host_watch.h"
#include "preload/deep/replacement.h"
#include "record/process/clock.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;

constinit std::atomic<uintptr_t> real_free{0};
constinit std::atomic<uintptr_t> real_realloc{0};
constinit std::atomic<uintptr_t> real_munmap{0};
constinit std::atomic<uintptr_t> usable_size{0};
// The C++ library's `delete` calls `free`, but an allocator may bring its own. In the order of
// delete_index.
constinit std::array<std::atomic<uintptr_t>, 4> real_deletes{};

// For an object or an array, and without or with its size.
std::optional<size_t> delete_index(std::string_view symbol) {
  if (!symbol.starts_with("_ZdlPv") && !symbol.starts_with("_ZdaPv")) return std::nullopt;
  const std::string_view size = after(symbol, 6);
  if (!size.empty() && size != "m" && size != "j") return std::nullopt;
  return (symbol[3] == 'a' ? 2 : 0) + size.size();
}

// glibc's own function follows the size to the next block, and would crash on a damaged heap before
// `free` could say what is wrong.
size_t size_in_glibc(void* block) {
  constexpr size_t kFlags = 7;
  const size_t whole = load<size_t>(reinterpret_cast<uintptr_t>(block) - sizeof(size_t)) & ~kFlags;
  return whole < 2 * sizeof(size_t) ? 0 : whole - 2 * sizeof(size_t) + 1;
}

// Empty unless a copy's memory starts in it.
AddressRange watched_block(void* block) {
  if (block == nullptr || !is_watching()) return {};
  auto* size_of = reinterpret_cast<size_t (*)(void*)>(usable_size.load());
  const auto begin = reinterpret_cast<uintptr_t>(block);
  const AddressRange memory{begin, begin + (size_of == nullptr ? 1 : size_of(block))};
  return memory.begin < memory.end && is_watched(memory) ? memory : AddressRange{};
}

[[gnu::noinline]] void before_free(void* block) {
  if (const AddressRange memory = watched_block(block); memory.begin != 0)
    note_freed(memory, "free", read_ticks(), caller_registers());
}

void on_free(void* block) {
  before_free(block);
  reinterpret_cast<void (*)(void*)>(real_free.load())(block);
}

template <size_t kIndex, class... Size>
void on_delete(void* block, Size... size_bytes) {
  before_free(block);
  reinterpret_cast<void (*)(void*, Size...)>(real_deletes[kIndex].load())(block, size_bytes...);
}

void* on_realloc(void* block, size_t size_bytes) {
  auto* real = reinterpret_cast<void* (*)(void*, size_t)>(real_realloc.load());
  const AddressRange memory = watched_block(block);
  if (memory.begin == 0) return real(block, size_bytes);
  const uint64_t ticks = read_ticks();
  void* result = real(block, size_bytes);
  if (result != block && (result != nullptr || size_bytes == 0))
    note_freed(memory, "realloc", ticks, caller_registers());
  return result;
}

int on_munmap(void* start, size_t size_bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(start);
  const bool is_valid = begin != 0 && begin % KnownPages::kPageBytes == 0;
  if (const AddressRange memory{begin, begin + size_bytes}; is_valid && is_watched(memory))
    note_freed(memory, "munmap", read_ticks(), caller_registers());
  return reinterpret_cast<int (*)(void*, size_t)>(real_munmap.load())(start, size_bytes);
}

// A module that is bound to a second allocator keeps it, unwatched.
bool claim(std::atomic<uintptr_t>& slot, uintptr_t real) {
  uintptr_t known = 0;
  return slot.compare_exchange_strong(known, real) || known == real;
}

}  // namespace

bool is_deallocator(std::string_view symbol) {
  return symbol == "free" || symbol == "realloc" || symbol == "munmap" || delete_index(symbol);
}

uintptr_t watch_deallocator(std::string_view symbol, const Module& provider, uintptr_t real) {
  const ElfImage image = provider.image();
  // Otherwise it is a program's stub, which leads back here; or it may be unloaded.
  if (image.find_function(symbol).address != real || !provider.loaded_at_start) return real;
  if (symbol == "munmap") return claim(real_munmap, real) ? address_of(on_munmap) : real;
  const uintptr_t its_free = image.find_function("free").address;
  if (its_free == 0 || !claim(real_free, its_free)) return real;
  usable_size = image.soname() == "libc.so.6" ? address_of(size_in_glibc)
                                              : image.find_function("malloc_usable_size").address;
  if (symbol == "free") return address_of(on_free);
  const std::optional<size_t> index = delete_index(symbol);
  (index ? real_deletes[*index] : real_realloc) = real;
  if (!index) return address_of(on_realloc);
  return std::array{address_of(on_delete<0>), address_of(on_delete<1, size_t>),
                    address_of(on_delete<2>), address_of(on_delete<3, size_t>)}[*index];
}

}  // namespace gputrace::preload::deep
