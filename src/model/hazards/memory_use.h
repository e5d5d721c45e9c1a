#pragma once

#include "model/hazards/access_table.h"

namespace gputrace::model {

// One allocation, buffer or tensor, and the accesses to it that later ones may yet race with.
struct MemoryUse {
  struct Mapping {
    uint64_t pointer = 0;
    Access access;
  };

  std::optional<Buffer> buffer;  // Absent for memory that no traced call made.
  Box box;                       // In addresses, or from zero for a buffer.
  AccessTable accesses = {};
  std::vector<Mapping> mappings = {};  // Those for writing.
  // Of a tensor: the release of the one that had this memory before.
  std::optional<read::Call> former_release = {};

  // A program that uses it in parts may well give each queue its own.
  Box first_part = {};
  bool is_in_parts = false;
  bool has_inner_pointers = false;  // A kernel has been given one.
  uint64_t writing_launches = 0;
  bool is_blank = false;  // Nothing has written it.
  bool is_fresh = true;   // Nothing has touched it.
  bool is_on_host = false;
  bool is_read_only = false;  // To kernels, also through its sub-buffers.

  [[nodiscard]] bool is_image() const { return box.end == UINT64_MAX && buffer; }
};

struct Touch {
  std::shared_ptr<MemoryUse> memory;
  Access access;
};

}  // namespace gputrace::model
