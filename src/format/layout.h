#pragma once

#include <cstddef>
#include <cstdint>

// The bytes of a trace file. docs/trace-format.md describes them in full.
namespace gputrace::format {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "traces are written in host byte order");

inline constexpr uint64_t kMagic = 0x4543415254555047;  // "GPUTRACE"
inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kChunkBytes = size_t{64} * 1024;
inline constexpr const char* kFileExtension = ".gputrace";

// Opens the file, and shares its first chunk with the dictionary.
struct alignas(8) FileHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t pointer_bytes;
  uint64_t file_bytes;
  uint64_t start_ticks;
  uint64_t start_unix_ns;
  uint64_t ns_per_tick_q32;   // Fixed point, so that one store updates it.
  uint64_t dropped_calls;     // Overwritten at the size bound.
  uint64_t unrecorded_calls;  // Never written, for want of room.
};
static_assert(sizeof(FileHeader) == 64);

enum class ChunkKind : uint32_t { kUnused, kDictionary, kCalls, kCells, kActivity };

struct alignas(8) ChunkHeader {
  ChunkKind kind;
  uint32_t cell_bytes;  // In a kCells chunk, the distance between records.
  uint64_t sequence;    // Chunks are reused, so their place in the file says nothing of order.
};
static_assert(sizeof(ChunkHeader) == 16);

// A record is a tag, a 16-bit length and that many bytes of values.
enum class Tag : uint8_t {
  kNone,
  kThread,     // number, system id, next call's number, ticks
  kEntry,      // signature, ticks since the last record, calls since the parent, stack, arguments
  kReturn,     // calls since the entry, ticks since the last record, status, pairs
  kUnwound,    // calls since the entry, ticks since the last record
  kSignature,  // id, API, release, module, the function's line
  kStack,      // id, list of module and offset, or of null and a Python frame
  kText,       // id, bytes; a long text continues in further records
  kFact,       // topic, pairs
  kKept,       // thread, system id, number, start ticks, end ticks, entry bytes, return bytes,
               // and 1 if this copy is kept only because it followed a failure
  kActivity,   // kind, start, duration, device, stream, bytes, thread, call, outermost call, name
  kActivityDropped,  // the count so far
};
enum class ActivityKind : uint8_t { kKernel, kCopy, kSet };
inline constexpr size_t kRecordHeaderBytes = 3;

// After a failure that is not a probe's, the thread's first success at each of this many call sites
// is kept, if its number is at most this far past the failure's.
inline constexpr size_t kSitesKeptAfterFailure = 24;
inline constexpr uint64_t kCallsWatchedAfterFailure = 4096;

// A failure's first note may be the id of a stack that replaces its entry's: one with Python
// frames.
inline constexpr const char* kWholeStackNote = "stack";

// A value starts with one of these bytes. One below kUnsigned is a number by itself.
enum Marker : uint8_t {
  kUnsigned = 0x80,  // Plus 1 to 8: the count of bytes that follow.
  kNegative = 0x90,  // The same, holding the number's complement.
  kNull = 0xa0,
  kAddress,     // address: a pointer that was not followed
  kUnreadable,  // address: a pointer that leads nowhere
  kReal,        // 8 bytes
  kText,        // length, bytes
  kTextId,      // id
  kBytes,       // length, bytes
  kList,        // count, values
  kCut,         // the full length, then the text, bytes or list that was kept of it
  kGroup,       // keys and values, up to kGroupEnd
  kGroupEnd,
};

}  // namespace gputrace::format
