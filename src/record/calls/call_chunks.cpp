#include "record/calls/call_chunks.h"

#include <algorithm>
#include <utility>

namespace gputrace::record {
namespace {

using format::ChunkHeader;
using format::ChunkKind;
using format::kRecordHeaderBytes;

constexpr std::array<size_t, 3> kSizes = {1024, 4096, kLargeChunkBytes};
// Further busy threads shelve their smaller chunks more often.
constexpr size_t kMostLargeChunks = 64;
// No longer entry is kept anyway.
constexpr size_t kLongestCarriedBytes = 8192;

// A chunk that was given back is unlabelled, and links to the next of its size.
struct Pool {
  std::array<ChunkHeader*, kSizes.size()> unused{};
  size_t large_count = 0;
  uint64_t taken_bytes = 0;
};

constinit Pool pool;

ChunkHeader*& unused_of(size_t size_bytes) {
  return pool.unused[static_cast<size_t>(std::ranges::find(kSizes, size_bytes) - kSizes.begin())];
}

ChunkHeader*& link_in(ChunkHeader* chunk) { return *reinterpret_cast<ChunkHeader**>(chunk + 1); }

Chunk take(size_t size_bytes, bool is_needed = false) {
  const TraceLock lock;
  if (!lock) return {};
  if (ChunkHeader*& first = unused_of(size_bytes); first != nullptr) {
    const Chunk chunk{first, size_bytes};
    first = std::exchange(link_in(first), nullptr);
    return chunk;
  }
  const bool is_large = size_bytes == kLargeChunkBytes;
  const uint64_t most_large =
      std::clamp<uint64_t>(share_of_file(8) / size_bytes, 2, kMostLargeChunks);
  // Larger chunks are a convenience, and must leave room for the threads to come.
  const uint64_t most_bytes = share_of_file(size_bytes == kSizes.front() ? 2 : 4);
  if (!is_needed && (is_large ? pool.large_count >= most_large : pool.taken_bytes >= most_bytes))
    return {};
  const Chunk chunk = take_chunk(lock, size_bytes);
  if (is_large && chunk) ++pool.large_count;
  if (!is_large) pool.taken_bytes += chunk.size_bytes;
  return chunk;
}

void give_back(const Chunk& chunk) {
  if (!chunk) return;
  const TraceLock lock;
  chunk.unlabel();
  std::memset(chunk.space().next, 0, chunk.size_bytes - sizeof(ChunkHeader));
  if (lock) link_in(chunk.header) = std::exchange(unused_of(chunk.size_bytes), chunk.header);
}

}  // namespace

bool CallChunks::Filled::put_on_shelf() {
  if (used_bytes <= sizeof(ChunkHeader)) return true;
  if (!shelve(Shelf::kCalls, *chunk.header, used_bytes, call_count)) return false;
  chunk.unlabel();
  call_count = 0;
  used_bytes = 0;
  return true;
}

CallChunks::Filled CallChunks::present() const {
  return {chunk_, static_cast<size_t>(space.next - chunk_.begin()), call_count};
}

// For a moment both have the same records and number, and a reader takes either.
bool CallChunks::move_to(Chunk larger) {
  if (!larger) return false;
  const Filled old = present();
  const size_t record_bytes = old.chunk ? old.used_bytes - sizeof(ChunkHeader) : 0;
  space = larger.space();
  if (old.chunk) std::memcpy(space.next, old.chunk.space().next, record_bytes);
  space.next += record_bytes;
  larger.label(ChunkKind::kCalls, 0, old.chunk ? old.chunk.header->sequence : 0);
  if (!outermost_entry.empty()) {
    outermost_entry = {larger.begin() + (outermost_entry.data() - old.chunk.begin()),
                       outermost_entry.size()};
  }
  chunk_ = larger;
  std::exchange(is_own_memory_, false) ? unmap_memory(old.chunk.header, old.chunk.size_bytes)
                                       : give_back(old.chunk);
  return true;
}

// The thread's last calls then die with it, but its failures and objects are kept like any other's.
bool CallChunks::start_in_own_memory() {
  void* memory = map_memory(kSizes[1]);
  if (memory == nullptr) return false;
  note_limit(format::Limit::kThreads);
  move_to({static_cast<ChunkHeader*>(memory), kSizes[1]});
  is_own_memory_ = true;
  return true;
}

void CallChunks::start_again(const Filled& emptied, Bytes entry) {
  count_dropped_calls(emptied.call_count);
  chunk_ = emptied.chunk;
  chunk_.unlabel();
  space = chunk_.space();
  outermost_entry = {};
  if (!entry.empty() && entry.size() <= kLongestCarriedBytes) {
    std::memmove(space.next, entry.data() - kRecordHeaderBytes, kRecordHeaderBytes + entry.size());
    *space.next = static_cast<uint8_t>(format::Tag::kCarried);
    outermost_entry = {space.next + kRecordHeaderBytes, entry.size()};
    space.next += kRecordHeaderBytes + entry.size();
  }
  std::memset(space.next, 0, static_cast<size_t>(space.end - space.next));
  call_count = 0;
  chunk_.label(ChunkKind::kCalls);
}

bool CallChunks::make_room(bool keeps_entry) {
  const auto* larger = std::ranges::upper_bound(kSizes, chunk_.size_bytes);
  if (larger != kSizes.end() && move_to(take(*larger))) return true;
  if (!chunk_) return start_in_own_memory();
  Filled full = present();
  if (!(earlier_.put_on_shelf() && full.put_on_shelf()) && !is_own_memory_) {
    if (!earlier_.chunk) earlier_.chunk = take(chunk_.size_bytes);
    if (earlier_.chunk.size_bytes == chunk_.size_bytes) std::swap(full, earlier_);
  }
  start_again(full, keeps_entry ? outermost_entry : Bytes());
  return true;
}

bool CallChunks::make_most_room() {
  return chunk_.size_bytes < kLargeChunkBytes && move_to(take(kLargeChunkBytes, true));
}

bool CallChunks::give_up() {
  if (!earlier_.put_on_shelf() || !present().put_on_shelf()) return false;
  give_back(earlier_.chunk);
  is_own_memory_ ? unmap_memory(chunk_.header, chunk_.size_bytes) : give_back(chunk_);
  *this = {};
  return true;
}

void forget_call_chunks() { pool = {}; }

}  // namespace gputrace::record
