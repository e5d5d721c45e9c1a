#pragma once

#include <bit>
#include <utility>

#include "preload/loader/bindings.h"
#include "record/calls/call.h"

// The body of every generated wrapper.
namespace gputrace::preload {

struct Invocation {
  record::Call call;
  const Binding* binding;
};

// Returns the real function.
uintptr_t enter(Invocation& invocation, const record::Registers& caller);
// For a call that no wrapper stands in front of.
void enter_unwrapped(Invocation& invocation, Binding& binding, const record::Registers& caller);
// Returns the result to hand to the program.
record::Word leave(Invocation& invocation, record::Word result);

template <class T>
record::Word to_word(const T& value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return reinterpret_cast<uintptr_t>(&value);
  }
}

// Only integers and pointers are ever replaced on the way through.
template <class T>
T from_word(record::Word word, const T& original) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(word);
  } else {
    return original;
  }
}

template <class Result, class... Arguments, size_t... kIndex>
[[gnu::always_inline]] inline Result forward_indexed(std::index_sequence<kIndex...> /*indices*/,
                                                     const Arguments&... arguments) {
#if !defined(__arm__)
  // Tells us of an exception passing through, without the C++ runtime that a destructor would need.
  asm(".cfi_personality 0x1b, gputrace_personality");
#endif
  std::array<record::Word, sizeof...(Arguments) + 1> words = {to_word(arguments)...};
  Invocation invocation;
  invocation.call.arguments = words.data();
  const auto real =
      reinterpret_cast<Result (*)(Arguments...)>(enter(invocation, record::caller_registers()));
  if constexpr (std::is_void_v<Result>) {
    real(from_word(words[kIndex], arguments)...);
    leave(invocation, 0);
  } else {
    const Result result = real(from_word(words[kIndex], arguments)...);
    return from_word(leave(invocation, to_word(result)), result);
  }
}

template <class Result, class... Arguments>
[[gnu::always_inline]] inline Result forward(const Arguments&... arguments) {
  return forward_indexed<Result>(std::index_sequence_for<Arguments...>(), arguments...);
}

}  // namespace gputrace::preload
