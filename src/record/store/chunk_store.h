#pragma once

#include "format/encoder.h"
#include "record/store/trace_lock.h"

// The trace file, handed out in chunks. Past its bound, the oldest chunks of calls are used again.
namespace gputrace::record {

// The unwritten part of a chunk.
struct RecordSpace {
  uint8_t* next = nullptr;
  uint8_t* end = nullptr;

  static RecordSpace of(format::ChunkHeader* chunk) {
    auto* begin = reinterpret_cast<uint8_t*>(chunk);
    return {begin + sizeof *chunk, begin + format::kChunkBytes};
  }

  // Returns the values that `fill` encoded, or a null span if they did not fit.
  template <class Fill>
  [[gnu::always_inline]] std::span<const uint8_t> append(format::Tag tag, Fill&& fill) {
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

// Returns zero, or an errno and leaves no file behind. EEXIST means that the name is taken.
int create_trace_file(const char* path, uint64_t bound_bytes);
void forget_trace_file();
// For a SIGBUS: if the address is in the trace, whose file was cut short or lost, puts plain memory
// there so that the program can go on.
bool replace_lost_page(uintptr_t address);

format::FileHeader& file_header();
// The rest of the header's chunk, where the dictionary starts.
RecordSpace first_dictionary_space();
// A share of the bound, in chunks.
size_t chunk_share(size_t divisor);
// Whether so few can be reused that the recent past would be cut short.
bool chunks_are_scarce(const TraceLock& lock);

// A zeroed chunk, or null when there is none to be had.
format::ChunkHeader* take_chunk(const TraceLock& lock, format::ChunkKind kind,
                                uint32_t cell_bytes = 0);
// Offers a full chunk for reuse.
void retire_chunk(const TraceLock& lock, format::ChunkHeader* chunk, uint32_t call_count);

// True for one caller as the fresh chunks run low. It should let go of the lock and call
// grow_ahead, so that other threads record on while the disk is busy.
bool should_grow_ahead(const TraceLock& lock);
void grow_ahead();

void count_unrecorded_call();

}  // namespace gputrace::record
