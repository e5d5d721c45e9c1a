#pragma once

#include <algorithm>

#include "record/modules.h"

namespace gputrace::preload {

// A function for the tracer's own questions, or null: any library may lack any function. It comes
// from `module` if that has it, and otherwise from the first module that does, since `module` may
// be another preload or a driver behind a loader.
uintptr_t find_library_function(uint32_t module, std::string_view name);

template <class Function>
Function* library_function(uint32_t module, std::string_view name) {
  return reinterpret_cast<Function*>(find_library_function(module, name));
}

// A set of a few keys that any thread may add to.
template <size_t Capacity>
class SeenKeys {
 public:
  // True only the first time, and never once the set is full.
  bool add(uintptr_t key) {
    for (std::atomic<uintptr_t>& slot : keys_) {
      uintptr_t held = 0;
      if (slot.compare_exchange_strong(held, key)) return true;
      if (held == key) break;
    }
    return false;
  }

  void clear() {
    for (std::atomic<uintptr_t>& slot : keys_) slot = 0;
  }

 private:
  std::array<std::atomic<uintptr_t>, Capacity> keys_{};
};

}  // namespace gputrace::preload
