#include "read/chunks.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>

#include "read/records.h"

namespace gputrace::read {
namespace {

using format::ChunkHeader;
using format::ChunkKind;

ChunkHeader header_before(std::string_view records) {
  ChunkHeader header{};
  std::atomic_thread_fence(std::memory_order_acquire);
  std::memcpy(&header, records.data() - sizeof header, sizeof header);
  std::atomic_thread_fence(std::memory_order_acquire);
  return header;
}

// Unused ones too, if they have a size.
std::vector<Chunk> find_chunks(const FileBytes& file, size_t header_bytes) {
  std::vector<Chunk> chunks;
  for (size_t offset = 0; offset < file.view().size(); offset += format::kBlockBytes) {
    std::string_view block = file.view().substr(offset, format::kBlockBytes);
    if (offset == 0) block.remove_prefix(std::min(header_bytes, block.size()));
    while (block.size() >= sizeof(ChunkHeader)) {
      block.remove_prefix(sizeof(ChunkHeader));
      const ChunkHeader header = header_before(block);
      const std::string_view records =
          header.units == 0 ? block
                            : block.substr(0, (header.units - 1U) * format::kChunkUnitBytes);
      if (header.kind != ChunkKind::kUnused || header.is_open != 0)
        chunks.push_back({header, records});
      block.remove_prefix(records.size());
    }
    file.note_progress(format::kBlockBytes);
  }
  return chunks;
}

size_t used_bytes(const ChunkHeader& header, std::string_view room) {
  if (header.kind != ChunkKind::kCells) {
    std::string_view unused = room;
    while (take_record(unused)) {
    }
    return room.size() - unused.size();
  }
  size_t end = 0;
  for (size_t cell = 0; header.cell_bytes != 0 && cell < room.size(); cell += header.cell_bytes) {
    if (room[cell] != 0) end = cell + header.cell_bytes;
  }
  return end;
}

// The records that are there now. The chunk may be shelved and begun again at any moment.
Chunk copy_of(std::string_view room, std::string& copy) {
  constexpr int kMostAttempts = 100;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const ChunkHeader before = header_before(room);
    copy = room.substr(0, used_bytes(before, room));
    const ChunkHeader after = header_before(room);
    if (after.kind == before.kind && after.sequence == before.sequence) return {before, copy};
  }
  return {};
}

}  // namespace

std::vector<Chunk> chunks_in_order(FileBytes& file, format::FileHeader& header,
                                   std::list<std::string>& copies) {
  std::vector<Chunk> chunks = find_chunks(file, header.size_bytes());
  const auto is_open = [](const Chunk& chunk) { return chunk.header.is_open != 0; };
  const bool may_be_live =
      !header.is(format::State::kHasEnded) && std::ranges::any_of(chunks, is_open);
  // A small file is mostly zeros, and a run may have thousands: their records take less memory.
  if (may_be_live || file.view().size() <= format::kBlockBytes) {
    // Calls go first, so that what they refer to is there.
    std::ranges::stable_partition(
        chunks, [](const Chunk& chunk) { return chunk.header.kind == ChunkKind::kCalls; });
    for (Chunk& chunk : chunks) {
      if (is_open(chunk)) chunk = copy_of(chunk.records, copies.emplace_back());
    }
    file.release_pages();
  }
  if (may_be_live) {
    std::memcpy(&header, file.view().data(), header.size_bytes());
    std::erase_if(chunks, std::not_fn(is_open));
    file.catch_up();
    std::ranges::remove_copy_if(find_chunks(file, header.size_bytes()), std::back_inserter(chunks),
                                is_open);
  }
  std::erase_if(chunks, [](const Chunk& chunk) { return chunk.header.kind == ChunkKind::kUnused; });
  std::ranges::stable_sort(chunks, {}, [](const Chunk& chunk) {
    return std::pair(chunk.header.sequence, chunk.header.is_open);
  });
  // A death can leave a chunk beside its copy.
  const auto twins = std::ranges::unique(chunks, [&](const Chunk& one, const Chunk& other) {
    return one.header.sequence == other.header.sequence && is_open(other);
  });
  chunks.erase(twins.begin(), twins.end());
  return chunks;
}

}  // namespace gputrace::read
