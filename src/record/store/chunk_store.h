#pragma once

#include <span>

#include "format/encoder.h"
#include "record/function_ref.h"
#include "record/store/trace_file.h"
#include "record/store/trace_lock.h"

// The mapped part of the trace, handed out in chunks. What is stored there survives any death.
namespace gputrace::record {

using FillRecord = FunctionRef<void(format::Encoder&)>;
using Bytes = std::span<const uint8_t>;

// The unwritten part of a chunk.
struct RecordSpace {
  uint8_t* next = nullptr;
  uint8_t* end = nullptr;

  // Returns the values that `fill` encoded, or a null span if they did not fit.
  template <class Fill>
  [[gnu::always_inline]] Bytes append(format::Tag tag, Fill&& fill) {
    if (end - next <= static_cast<ptrdiff_t>(format::kRecordHeaderBytes)) return {};
    format::Encoder values = format::start_record(next, end);
    fill(values);
    if (values.full()) [[unlikely]] {
      std::memset(values.begin(), 0, values.size());
      return {};
    }
    next = format::publish(tag, values);
    return {values.begin(), values.size()};
  }
};

// Two make a block. Any record fits in one.
inline constexpr size_t kLargeChunkBytes = format::kBlockBytes / 2;

// Its size is kept here, since the file may be emptied at any moment.
struct Chunk {
  format::ChunkHeader* header = nullptr;
  size_t size_bytes = 0;

  explicit operator bool() const { return header != nullptr; }
  [[nodiscard]] uint8_t* begin() const { return reinterpret_cast<uint8_t*>(header); }
  [[nodiscard]] RecordSpace space() const {
    return header == nullptr ? RecordSpace()
                             : RecordSpace{begin() + sizeof *header, begin() + size_bytes};
  }

  // Makes it visible, as the newest chunk unless a sequence number is given.
  void label(format::ChunkKind kind, size_t cell_bytes = 0, uint64_t sequence = 0) const;
  // Done before a wipe, so that a death halfway through leaves nothing half true.
  void unlabel() const;
};

// The last of the mapped room is kept for what a diagnosis cannot do without.
enum class Claim : uint8_t { kOrdinary, kEssential };

void start_chunks();
void forget_chunks();
// Zeroed and not yet labelled; or none.
Chunk take_chunk(const TraceLock& lock, size_t size_bytes, Claim claim = Claim::kOrdinary);
// Maps room ahead of need, for a process that may soon be unable to open its trace.
void reserve_chunks();

// A whole record, which lasts until the next is made; empty if it is too long.
Bytes make_record(const TraceLock& lock, format::Tag tag, FillRecord fill);
// The tag goes in last, so `to` must have none.
void copy_record(Bytes record, uint8_t* to);
void empty_cell(uint8_t* cell);

// Records that any thread may add. When its chunk is full, that goes on a shelf and starts again.
class SharedLog {
 public:
  // `starts_item` counts towards the shelf's items.
  bool append(const TraceLock& lock, Shelf shelf, Bytes record, bool starts_item = false);
  [[nodiscard]] uint64_t written_bytes() const { return written_bytes_; }
  [[nodiscard]] bool has_room(size_t size_bytes) const {
    return space_.end - space_.next >= static_cast<ptrdiff_t>(size_bytes);
  }

  bool make_room(const TraceLock& lock, Shelf shelf, size_t size_bytes);
  // Wipes the chunk, if there is one.
  void start_again(Shelf shelf);

 private:
  Chunk chunk_;
  RecordSpace space_;
  uint32_t item_count_ = 0;
  uint64_t written_bytes_ = 0;
};

}  // namespace gputrace::record
