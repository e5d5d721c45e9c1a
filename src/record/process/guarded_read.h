#pragma once

#include <ucontext.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace gputrace::record {

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool contains(uintptr_t address) const { return address - begin < end - begin; }
  [[nodiscard]] bool contains(uintptr_t address, size_t size) const {
    return contains(address) && size <= end - address;
  }
};

template <class T = void>
const T* as_pointer(uint64_t address) {
  return reinterpret_cast<const T*>(static_cast<uintptr_t>(address));
}

// The address may be any readable one, even in a sanitizer's own shadow.
template <class T>
[[gnu::no_sanitize_thread]] T load(uintptr_t address) {
  T value;
  std::memcpy(&value, as_pointer(address), sizeof value);
  return value;
}

// Set while our handler is the first to see SIGSEGV and SIGBUS, and so can call undo_failed_touch.
constinit inline std::atomic<bool> faults_are_caught{false};

// If the fault came from a MemoryGuard trying a page, makes that try fail and returns true.
bool undo_failed_touch(ucontext_t& context);

// Pages that the kernel has found readable.
class KnownPages {
 public:
  static constexpr uintptr_t kPageBytes = 4096;

  [[nodiscard]] bool has(uintptr_t page) const { return page != 0 && slot(page) == page; }
  void add(uintptr_t page) { pages_[page / kPageBytes % pages_.size()] = page; }

 private:
  [[nodiscard]] uintptr_t slot(uintptr_t page) const {
    return pages_[page / kPageBytes % pages_.size()];
  }

  std::array<uintptr_t, 16> pages_{};
};

// Decides whether the program's pointers can be followed, so that a wild one costs a field and not
// the process.
class MemoryGuard {
 public:
  // `live_stack` is safe without asking. Pages in `known` are only touched to see that they are
  // still there, which is fatal if they are not and the thread blocks SIGSEGV: pass ones from
  // earlier calls only when this call's success suggests that the library used the pointer.
  MemoryGuard(AddressRange live_stack, KnownPages& known)
      : live_stack_(live_stack), known_(known) {}

  [[nodiscard]] bool on_stack(uintptr_t address, size_t size) const {
    return live_stack_.contains(address, size);
  }
  bool readable(uintptr_t address, size_t size) {
    return on_stack(address, size) || check_with_kernel(address, size);
  }

  // The text up to its zero, the limit, or the end of readable memory.
  std::optional<std::string_view> text(uintptr_t address, size_t limit);

  template <class T>
  std::optional<T> read(uintptr_t address) {
    if (!readable(address, sizeof(T))) return std::nullopt;
    return load<T>(address);
  }

 private:
  bool check_with_kernel(uintptr_t address, size_t size);

  AddressRange live_stack_;
  KnownPages& known_;
};

}  // namespace gputrace::record
