#pragma once

#include <atomic>

#include "record/process/elf_image.h"

namespace gputrace::record {

// A function of libc, or of a library preloaded after this one, found at first use. Linking to it
// instead would find our own replacement, or tie the build to this machine's glibc.
template <class Function = void>
class NextFunction {
 public:
  constexpr NextFunction() = default;

  Function* get(std::string_view name) {
    uintptr_t address = address_.load(std::memory_order_relaxed);
    if (address == 0) {
      address = find_function_after(_DYNAMIC, name).address;
      address_.store(address, std::memory_order_relaxed);
    }
    return reinterpret_cast<Function*>(address);
  }

 private:
  std::atomic<uintptr_t> address_{0};
};

}  // namespace gputrace::record

// GPUTRACE_NEXT(dlclose)(handle) calls the dlclose that the program would have reached without us.
#define GPUTRACE_NEXT_AS(type, name)                                  \
  [] {                                                                \
    static constinit ::gputrace::record::NextFunction<type> function; \
    return function.get(#name);                                       \
  }()
#define GPUTRACE_NEXT(name) reinterpret_cast<decltype(&::name)>(GPUTRACE_NEXT_AS(void, name))
