#pragma once

#include "support/rule_case.h"

// The made-up CUDA calls that the tables of rules are written in.
namespace gputrace::testing::cuda {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidHandle = 400;

inline Step gpu(const Fields& limits) {
  return with(fact("cuda_device", {{"ordinal", 0}, {"name", "Made-up GPU"}}), limits);
}

inline Step allocate(uint64_t address, uint64_t size_bytes, uint32_t site = 0) {
  return {"cudaMalloc", {{"devPtr", address}, {"size", size_bytes}}, 0, 1, site};
}

inline Field kernel() { return list({0x400, "_Z4blurPf"}); }

inline Step launch(const std::vector<Field>& grid, const std::vector<Field>& block, int status,
                   uint64_t shared_bytes = 0) {
  return {"cudaLaunchKernel",
          {{"func", kernel()},
           {"gridDim", list(grid)},
           {"blockDim", list(block)},
           {"sharedMem", shared_bytes}},
          status};
}

}  // namespace gputrace::testing::cuda

#define CUDA_RULE_TESTS(group, table) RULE_TESTS(Cuda##group, table)
