#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/function_ref.h"
#include "record/process/system.h"

namespace gputrace::record {

// Lists a folder without opendir, which allocates. It is too large for a small thread's stack.
class FolderListing {
 public:
  void for_each_file(const char* folder, FunctionRef<void(std::string_view)> visit) {
    const File directory(folder, O_RDONLY | O_DIRECTORY);
    for (long size = 0; directory && (size = syscall(SYS_getdents64, directory.descriptor(),
                                                     entries_.data(), entries_.size())) > 0;) {
      for (const char* next = entries_.data(); next < entries_.data() + size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(next);
        visit(next + offsetof(dirent64, d_name));
        next += entry->d_reclen;
      }
    }
  }

 private:
  alignas(dirent64) std::array<char, 4096> entries_{};
};

}  // namespace gputrace::record
