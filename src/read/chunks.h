#pragma once

#include <list>
#include <string>
#include <vector>

#include "format/layout.h"
#include "read/file_bytes.h"

namespace gputrace::read {

struct Chunk {
  format::ChunkHeader header;
  std::string_view records;
};

// A file's chunks, each once, in the order in which they were begun. Those that its process may
// still be writing are copied into `copies`, and `header` is brought up to date with them.
std::vector<Chunk> chunks_in_order(FileBytes& file, format::FileHeader& header,
                                   std::list<std::string>& copies);

}  // namespace gputrace::read
