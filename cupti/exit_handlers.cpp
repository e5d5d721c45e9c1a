#include "cupti/exit_handlers.h"

#include <cxxabi.h>

#include <array>
#include <atomic>

namespace gputrace::cupti {
namespace {

struct Handler {
  void (*function)(void*);
  void* argument;
};

constinit std::array<Handler, 1024> handlers{};
constinit std::atomic<size_t> handler_count{0};
constinit std::atomic<bool> are_skipped{false};

void run(void* kept) {
  const Handler& handler = *static_cast<Handler*>(kept);
  if (!are_skipped) handler.function(handler.argument);
}

int at_exit(void (*function)(void*), void* argument, void* module) {
  const size_t index = handler_count++;
  if (index >= handlers.size()) return abi::__cxa_atexit(function, argument, module);
  handlers[index] = {function, argument};
  return abi::__cxa_atexit(run, &handlers[index], module);
}

}  // namespace

uintptr_t own_at_exit() { return reinterpret_cast<uintptr_t>(&at_exit); }

void skip_exit_handlers() { are_skipped = true; }

}  // namespace gputrace::cupti
