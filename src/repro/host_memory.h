#pragma once

#include "repro/draft.h"

namespace gputrace::repro {

// Stands in for the program's own memory. Ranges that overlapped share a block.
class HostMemory {
 public:
  explicit HostMemory(Draft& draft);

  // These add the statements that must come first.
  std::string expression_for(const Step& step, const HostUse& use);
  // For what a call reads and is then done with, such as a pattern or a binary.
  std::string contents_for(const Step& step, uint64_t size_bytes, const std::string& stem = "data");
  // Copies what was uploaded to memory that the driver gave.
  void fill(const Step& step, const std::string& expression, uint64_t size_bytes);
  // Empty unless the address lies in a block that has been made.
  std::string existing(uint64_t address);
  // The statement that frees the block of a call that the aim names.
  std::string release(const HostUse& use);

 private:
  struct Block {
    uint64_t end = 0;
    size_t use_count = 0;
    bool lasts = false;
    Variable* variable = nullptr;
  };

  [[nodiscard]] bool is_on_heap() const;
  void note_absence(const Step& step, uint64_t size_bytes);
  // The page at which the traced process crashed in this call; zero if it did not.
  [[nodiscard]] uint64_t faulting_page(const Step& step, const HostUse& use) const;

  Draft& draft_;
  std::map<uint64_t, Block> blocks_;  // By address.
};

}  // namespace gputrace::repro
