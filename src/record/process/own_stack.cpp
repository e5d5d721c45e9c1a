#include "record/process/own_stack.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <algorithm>

#include "record/process/next_function.h"

namespace gputrace::record {
namespace {

// The path of the program lies at the very top of the first thread's stack.
AddressRange first_thread_stack() {
  constexpr rlim_t kTrustedBytes = rlim_t{128} << 20U;  // The kernel maps nothing else this close.
  rlimit limit{};
  const uintptr_t top = getauxval(AT_EXECFN);
  if (top == 0 || getrlimit(RLIMIT_STACK, &limit) != 0) return {};
  return {top - static_cast<uintptr_t>(std::min(limit.rlim_cur, kTrustedBytes)), top};
}

// glibc puts a thread's descriptor at the top of its stack, and in it the start and size of that
// stack and the size of its guard. No other three words describe a block that ends just there.
AddressRange stack_in_descriptor(uintptr_t here) {
  constexpr uintptr_t kDescriptorBytes = 4096;
  const auto descriptor = static_cast<uintptr_t>(pthread_self());
  KnownPages pages;
  MemoryGuard guard({}, pages);
  for (uintptr_t field = descriptor; field < descriptor + kDescriptorBytes; field += sizeof field) {
    const auto words = guard.read<std::array<uintptr_t, 3>>(field);
    if (!words) break;
    const auto [begin, size_bytes, guard_bytes] = *words;
    const AddressRange stack{begin + guard_bytes, begin + size_bytes};
    if (guard_bytes < size_bytes && begin < stack.end && stack.contains(here) &&
        stack.contains(field) && stack.end - descriptor <= kDescriptorBytes && size_bytes < begin)
      return stack;
  }
  return {};
}

// This allocates, and a thread's first allocation may reserve 64 MiB for an arena.
AddressRange stack_from_libc() {
  const auto get_attributes = GPUTRACE_NEXT(pthread_getattr_np);
  pthread_attr_t attributes;
  if (get_attributes == nullptr || get_attributes(pthread_self(), &attributes) != 0) return {};
  void* begin = nullptr;
  size_t size = 0;
  GPUTRACE_NEXT(pthread_attr_getstack)(&attributes, &begin, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(begin), reinterpret_cast<uintptr_t>(begin) + size};
}

}  // namespace

AddressRange find_own_stack() {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  if (const AddressRange first = first_thread_stack(); first.contains(here)) return first;
  const AddressRange described = stack_in_descriptor(here);
  return described.end != 0 ? described : stack_from_libc();
}

}  // namespace gputrace::record
