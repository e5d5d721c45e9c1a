#pragma once

#include <cstddef>
#include <cstdint>

// The bytes of a trace file. docs/trace-format.md describes them in full.
namespace gputrace::format {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "traces are written in host byte order");

inline constexpr uint64_t kMagic = 0x4543415254555047;  // "GPUTRACE"
inline constexpr uint32_t kVersion = 2;
// A file is a row of blocks, and a block is a row of chunks.
inline constexpr size_t kBlockBytes = size_t{64} * 1024;
inline constexpr size_t kChunkUnitBytes = 16;
inline constexpr const char* kFileExtension = ".gputrace";

// What the recorder ran out of. docs/limits.md says how much of each there is.
enum class Limit : uint8_t {
  kObjects,
  kTexts,
  kTextLength,
  kKernelNames,
  kStacks,
  kFailures,
  kDictionary,
  kThreads,
  kModules,
  kFunctions,
  kCollectives,
};

enum class State : uint8_t {
  kHasEnded,
  kHasFailed,  // A call that is no probe did, or the process ended badly.
  kHasUntracedChild,
  kMayBeFiltered,  // It has prepared for a seccomp filter, or set one.
};

template <class Flag>
constexpr uint32_t bit_of(Flag flag) {
  return uint32_t{1} << static_cast<unsigned>(flag);
}

// Opens the first block.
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
  // Version 1 ends here.
  uint32_t limits = 0;
  uint32_t state = 0;
  uint32_t own_system_calls = 0;    // The threads that are making some for the recorder.
  uint32_t given_up_processes = 0;  // Their files were deleted to keep the folder's bound.

  [[nodiscard]] bool reached(Limit limit) const { return (limits & bit_of(limit)) != 0; }
  [[nodiscard]] bool is(State flag) const { return (state & bit_of(flag)) != 0; }
  [[nodiscard]] size_t size_bytes() const {
    return version == 1 ? offsetof(FileHeader, limits) : sizeof(FileHeader);
  }
};
static_assert(sizeof(FileHeader) == 80);

enum class ChunkKind : uint16_t { kUnused, kDictionary, kCalls, kCells, kActivity };

struct alignas(8) ChunkHeader {
  ChunkKind kind;
  uint16_t is_open;     // It is written in place; a copy with the same sequence number replaces it.
  uint16_t cell_bytes;  // In a kCells chunk, the distance between records.
  uint16_t units;       // Its size, with this header; zero if it fills the rest of its block.
  uint64_t sequence;    // Blocks are reused, so a chunk's place in the file says nothing of order.
};
static_assert(sizeof(ChunkHeader) == kChunkUnitBytes);

constexpr uint16_t units_of(size_t size_bytes) {
  return static_cast<uint16_t>((size_bytes + kChunkUnitBytes - 1) / kChunkUnitBytes);
}

// A record is a tag, a 16-bit length and that many bytes of values.
enum class Tag : uint8_t {
  kNone,
  kThread,     // number, system id, next call's number, ticks
  kEntry,      // signature, ticks since the last record, calls since the parent, stack, arguments
  kReturn,     // calls since the entry, ticks since the last record, status, pairs
  kUnwound,    // calls since the entry, ticks since the last record
  kSignature,  // id, API, release, module, the function's line
  kStack,      // id, list of module and offset, or of null and a Python frame; then perhaps the id
               // of a stack whose frames come before these
  kText,       // id, bytes; a long text continues in further records, which end with their offset
  kFact,       // topic, pairs
  kKept,       // thread, system id, number, start ticks, end ticks, entry bytes, return bytes,
               // and 1 if this copy is kept only because it followed a failure
  kActivity,   // kind, start, duration, device, stream, bytes, thread, call, outermost call, name
  kActivityDropped,  // the count so far
  kCarried,          // the recorder's own copy of an entry from an earlier chunk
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
