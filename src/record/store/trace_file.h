#pragma once

#include <cstdint>

#include "format/layout.h"

// The trace's file, in blocks. A few are mapped, and hold what is still being written. The rest are
// on shelves: full chunks are copied there, so they cost the program no memory.
namespace gputrace::record {

// At the size bound, a shelf that has more than its share gives up its oldest block; otherwise the
// calls do. The dictionary never does.
enum class Shelf : uint8_t { kDictionary, kCalls, kTexts, kObjects };

struct Bounds {
  uint64_t file_bytes = 0;
  uint64_t folder_bytes = 0;  // Zero for none.
};

// A file starts with this much of its first block, and a process with few calls needs no more.
inline constexpr size_t kSmallestFileBytes = size_t{24} * 1024;

// Returns zero, or an errno and leaves no file behind. EEXIST means that the name is taken.
int create_trace_file(const char* path, const Bounds& bounds);
void forget_trace_file();
format::FileHeader& file_header();

// These leave a mark in the header, and may be called at any time.
void note_limit(format::Limit limit);
void note_state(format::State state);
void count_unrecorded_call();
void count_dropped_calls(uint32_t count);
// In a forked child that could not open a trace, marks its parent's.
void note_untraced_child();

// A share of the size that the file may reach.
uint64_t share_of_file(size_t divisor);

// Makes more of the first block usable.
bool extend_first_block(size_t from_bytes, size_t to_bytes);
// A mapped block of zeros, or null.
uint8_t* map_block();
// Copies the start of a chunk. `item_count` is of the calls, or of the texts, that begin in it.
bool shelve(Shelf shelf, const format::ChunkHeader& chunk, size_t size_bytes, uint32_t item_count);
// How many of the texts on their shelf have been overwritten.
uint32_t dropped_text_count();

// For a SIGBUS: if the address is in the trace, whose file was cut short or lost, puts plain memory
// there so that the program can go on.
bool replace_lost_page(uintptr_t address);

}  // namespace gputrace::record
