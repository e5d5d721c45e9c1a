#pragma once

#include <array>
#include <unordered_map>

#include "read/call.h"

namespace gputrace::model {

// Launches of CUDA kernels whose arguments have neither types nor a count. The recorder reads on
// until the array of arguments stops pointing into the stack, and may run into the array of another
// launch.
class UntypedLaunches {
 public:
  // The first word of each argument, as far as the array is known to be this launch's own.
  void read(const read::Call& launch, std::vector<uint64_t>& words);
  // The other launch may have come later.
  [[nodiscard]] bool lacks_argument(const read::Call& launch, size_t index) const;

 private:
  void cut(const read::Call& launch, std::vector<uint64_t>& words) const;

  // By the address of an array: its first word, at first and at last.
  std::unordered_map<uint64_t, std::array<uint64_t, 2>> arrays_;
};

}  // namespace gputrace::model
