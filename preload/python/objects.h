#pragma once

#include "preload/python/layout.h"
#include "record/fixed_text.h"
#include "record/process/guarded_read.h"

namespace gputrace::preload::python {

using Text = record::FixedText<1024>;

// Reads the interpreter's objects without its help. What cannot be read comes back zero or empty.
class Objects {
 public:
  // A running thread's frames keep alive all that they point to, so the kernel need be asked about
  // a page only once. After a crash, nothing can be taken for granted.
  enum class Pages { kCheckOnce, kCheckEveryTime };

  Objects(const Layout& its_layout, Pages pages) : layout(its_layout), pages_(pages) {}

  template <class T = uintptr_t>
  [[gnu::always_inline]] T at(uintptr_t address) const {
    return readable(address, sizeof(T)) ? record::load<T>(address) : T{};
  }

  [[gnu::always_inline]] bool readable(uintptr_t address, size_t size) const {
    const uintptr_t page = address / kPageBytes;
    return (pages_ == Pages::kCheckOnce && address % kPageBytes + size <= kPageBytes &&
            slot_of(page).load(std::memory_order_relaxed) == ~page) ||
           check_with_kernel(address, size);
  }

  [[nodiscard]] uintptr_t type_of(uintptr_t object) const {
    return at(object + layout.object_type());
  }
  [[nodiscard]] std::string_view type_name(uintptr_t object) const;
  [[nodiscard]] bool is_code(uintptr_t object) const;
  [[nodiscard]] bool is_exception(uintptr_t object) const { return has_type_flag(object, 30); }
  [[nodiscard]] bool is_string(uintptr_t object) const { return has_type_flag(object, 28); }
  [[nodiscard]] size_t tuple_size(uintptr_t object) const {
    return has_type_flag(object, 26) ? at(object + layout.object_length()) : 0;
  }
  [[nodiscard]] uintptr_t tuple_item(uintptr_t tuple, size_t index) const {
    return at(tuple + layout.tuple_items + index * kWord);
  }
  [[nodiscard]] std::string_view bytes(uintptr_t object) const;
  // As UTF-8, in `buffer`.
  std::string_view text(uintptr_t string, Text& buffer) const;

  const Layout& layout;

 private:
  static constexpr uintptr_t kPageBytes = record::KnownPages::kPageBytes;

  // Each holds the complement of a page's number, so that an empty one does not vouch for null.
  static constinit inline std::array<std::atomic<uintptr_t>, 2048> readable_pages{};

  static std::atomic<uintptr_t>& slot_of(uintptr_t page) {
    return readable_pages[page % readable_pages.size()];
  }
  [[nodiscard]] bool check_with_kernel(uintptr_t address, size_t size) const;
  [[nodiscard]] bool has_type_flag(uintptr_t object, unsigned bit) const {
    return ((at(type_of(object) + layout.type_flags()) >> bit) & 1U) != 0;
  }

  Pages pages_;
};

}  // namespace gputrace::preload::python
