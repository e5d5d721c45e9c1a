#pragma once

#include <algorithm>
#include <array>

#include "record/store/chunk_store.h"

namespace gputrace::record {

// Cells of a few sizes, each for a record that may be replaced or taken back. An empty one has no
// tag, and links to the next empty one.
class CellPool {
 public:
  struct Cell {
    uint8_t* bytes = nullptr;
    uint16_t size_class = 0;
    uint16_t record_bytes = 0;

    explicit operator bool() const { return bytes != nullptr; }
    [[nodiscard]] Bytes record() const { return {bytes, record_bytes}; }
    // Of a cell that is shared. It lies past the record, where no reader looks.
    [[nodiscard]] uint32_t& owner_count() const {
      return *reinterpret_cast<uint32_t*>(bytes + kSizes[size_class] - sizeof(uint32_t));
    }
  };

  // Replaces what `cell` held. False, and it is left empty, if the record is too long or the pool
  // would pass `most_bytes`.
  bool store(const TraceLock& lock, Cell& cell, Bytes record, uint64_t most_bytes) {
    const auto size_class = static_cast<uint16_t>(
        std::ranges::lower_bound(kSizes, record.size() + sizeof(uint32_t)) - kSizes.begin());
    if (!cell || cell.size_class != size_class || record.empty()) {
      release(cell);
      if (size_class == kSizes.size() || record.empty()) return false;
      cell = {take(lock, size_class, most_bytes), size_class};
      if (!cell) return false;
    }
    empty_cell(cell.bytes);
    copy_record(record, cell.bytes);
    cell.record_bytes = static_cast<uint16_t>(record.size());
    return true;
  }

  void release(Cell& cell) {
    if (!cell) return;
    empty_cell(cell.bytes);
    std::memcpy(cell.bytes + kLinkOffset, &free_[cell.size_class], sizeof(uint8_t*));
    free_[cell.size_class] = cell.bytes;
    cell = {};
  }

 private:
  static constexpr std::array<uint32_t, 4> kSizes = {112, 320, 1024, 8176};
  static constexpr size_t kLinkOffset = 8;

  uint8_t* take(const TraceLock& lock, size_t size_class, uint64_t most_bytes) {
    if (uint8_t* cell = free_[size_class]) {
      std::memcpy(&free_[size_class], cell + kLinkOffset, sizeof(uint8_t*));
      return cell;
    }
    const size_t cell_bytes = kSizes[size_class];
    RecordSpace& space = unused_[size_class];
    if (space.next == space.end) {
      // Chunks grow with the pool, so that a few cells take little of the file.
      const size_t count = std::clamp<size_t>(taken_bytes_ / 2, 1024, 8176) / cell_bytes;
      const size_t size_bytes =
          sizeof(format::ChunkHeader) + std::max<size_t>(count, 1) * cell_bytes;
      const Chunk chunk = taken_bytes_ < most_bytes ? take_chunk(lock, size_bytes) : Chunk();
      if (!chunk) return nullptr;
      chunk.label(format::ChunkKind::kCells, cell_bytes);
      taken_bytes_ += size_bytes;
      space = chunk.space();
    }
    space.next += cell_bytes;
    return space.next - cell_bytes;
  }

  std::array<uint8_t*, kSizes.size()> free_{};
  std::array<RecordSpace, kSizes.size()> unused_{};
  size_t taken_bytes_ = 0;
};

}  // namespace gputrace::record
