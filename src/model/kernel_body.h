#pragma once

#include <set>
#include <span>

#include "model/kernel_source.h"

// What a kernel's body does with its pointers. Many that are only read are not declared const.
namespace gputrace::model {

class BodyReader {
 public:
  explicit BodyReader(std::string_view source);

  // `tokens` hold all of the kernel's body, and may hold more.
  [[nodiscard]] KernelParameter::Use use_of(const KernelParameter& pointer,
                                            std::span<const std::string_view> tokens) const;

 private:
  [[nodiscard]] bool only_reads(std::span<const std::string_view> tokens, size_t at) const;

  bool has_includes_ = false;
  std::set<std::string_view> macros_;
  std::set<std::string_view> words_in_macros_;
};

}  // namespace gputrace::model
