#pragma once

#include <optional>
#include <string_view>

#include "record/process/system.h"
#include "record/store/trace_file.h"

namespace gputrace::record {

// Finds room for one file to grow in a folder that has a bound, by deleting those of finished
// processes. While it lives, no other process makes a claim.
class FolderClaim {
 public:
  FolderClaim(std::string_view file, const Bounds& bounds, uint64_t present_bytes,
              uint64_t needed_bytes);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

  // The size that the file may now have, which can be more than it needs; or zero.
  [[nodiscard]] uint64_t size_bytes() const { return size_bytes_; }
  // The processes whose files were deleted, and those that they had deleted in their turn.
  [[nodiscard]] uint32_t given_up() const { return given_up_; }

 private:
  std::optional<File> folder_;
  uint64_t size_bytes_ = 0;
  uint32_t given_up_ = 0;
};

}  // namespace gputrace::record
