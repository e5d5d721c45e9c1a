#pragma once

#include "diagnose/rule.h"

// Questions that many rules about NVIDIA's libraries ask of a call.
namespace gputrace::diagnose::cuda {

// Whether its status's name has one of `words`, ignoring case and underscores, so that
// "invalidvalue" stands for both cudaErrorInvalidValue and CUDA_ERROR_INVALID_VALUE.
bool status_has(const read::Call& call, std::initializer_list<std::string_view> words);

// The same for the call or any that failed inside it. Null if there is none.
const read::Call* failure_with(const Case& c, std::initializer_list<std::string_view> words);

bool is_runtime_or_driver(const read::Call& call);
bool crashed_inside(const Case& c);

// For a reason that rests on what the trace does not have.
Confidence if_nothing_was_missed(const Case& c);

inline Confidence confirmed_if(bool is_proved) {
  return is_proved ? Confidence::kConfirmed : Confidence::kLikely;
}

// "the 4,096 bytes at 0x7000 from cudaMalloc at main.c:12 in setup"
std::string describe_allocation(const Case& c, const model::Object& allocation);

}  // namespace gputrace::diagnose::cuda
