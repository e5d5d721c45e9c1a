#include "record/store/chunk_store.h"

#include <algorithm>

#include "record/process/clock.h"

namespace gputrace::record {
namespace {

using format::ChunkHeader;
using format::ChunkKind;

constexpr size_t kLongestRecordBytes = size_t{24} * 1024;
// While the file is small, this much of it is kept for essential claims. Later, a block is.
constexpr size_t kReserveBytes = size_t{3} * 1024;
// A dictionary starts in small chunks, which stay where they are.
constexpr size_t kSmallDictionaryBytes = size_t{32} * 1024;
constexpr size_t kSmallChunkBytes = 2048;

struct Store {
  // The rest of a block, for small chunks and for large ones.
  std::array<RecordSpace, 2> unused{};
  size_t first_block_bytes = 0;  // The whole of it, once it has been left.
  std::array<uint8_t*, 12> spare_blocks{};
  size_t spare_count = 0;
};

constinit Store store;
constinit std::atomic<uint64_t> last_sequence{0};

void fill_spares(size_t count) {
  while (store.spare_count < count) {
    uint8_t* block = map_block();
    if (block == nullptr) return;
    store.spare_blocks[store.spare_count++] = block;
  }
}

void add_to_first_block(size_t size_bytes) {
  constexpr size_t kStepBytes = 4096;
  const size_t from = store.first_block_bytes;
  const size_t to =
      std::min(format::kBlockBytes, from + (size_bytes + kStepBytes - 1) / kStepBytes * kStepBytes);
  if (from == to || !extend_first_block(from, to)) return;
  store.first_block_bytes = to;
  store.unused[0].end += to - from;
}

RecordSpace* find_room(size_t size_bytes, Claim claim) {
  const bool is_large = size_bytes > kLargeChunkBytes / 2;
  RecordSpace& unused = store.unused[is_large ? 1 : 0];
  const auto has_room = [&] {
    const bool leaves_reserve = claim == Claim::kOrdinary && !is_large && store.spare_count == 0;
    return static_cast<size_t>(unused.end - unused.next) >=
           size_bytes + (leaves_reserve ? kReserveBytes : 0);
  };
  if (has_room()) return &unused;
  const SignalsHeld signals_held;
  if (!is_large) add_to_first_block(size_bytes);
  if (has_room()) return &unused;
  fill_spares(2);
  if (store.spare_count < (claim == Claim::kEssential ? 1 : 2)) return nullptr;
  uint8_t* block = store.spare_blocks[--store.spare_count];
  if (!is_large) store.first_block_bytes = format::kBlockBytes;
  unused = {block, block + format::kBlockBytes};
  return &unused;
}

}  // namespace

void Chunk::label(ChunkKind kind, size_t cell_bytes, uint64_t sequence) const {
  header->is_open = 1;
  header->cell_bytes = static_cast<uint16_t>(cell_bytes);
  __atomic_store_n(&header->sequence, sequence != 0 ? sequence : ++last_sequence, __ATOMIC_RELAXED);
  __atomic_store(&header->kind, &kind, __ATOMIC_RELEASE);
  calibrate_clock(file_header());
}

void Chunk::unlabel() const {
  ChunkKind unused = ChunkKind::kUnused;
  __atomic_store(&header->kind, &unused, __ATOMIC_RELAXED);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void start_chunks() {
  auto* begin = reinterpret_cast<uint8_t*>(&file_header());
  store.unused[0] = {begin + sizeof(format::FileHeader), begin + kSmallestFileBytes};
  store.first_block_bytes = kSmallestFileBytes;
}

void forget_chunks() { store = {}; }

Chunk take_chunk(const TraceLock& /*lock*/, size_t size_bytes, Claim claim) {
  const uint16_t units = format::units_of(size_bytes);
  size_bytes = size_t{units} * format::kChunkUnitBytes;
  RecordSpace* unused = find_room(size_bytes, claim);
  if (unused == nullptr) return {};
  const Chunk chunk{reinterpret_cast<ChunkHeader*>(unused->next), size_bytes};
  unused->next += size_bytes;
  chunk.header->units = units;
  return chunk;
}

void reserve_chunks() {
  const SignalsHeld signals_held;
  if (const TraceLock lock; lock) {
    add_to_first_block(format::kBlockBytes);
    fill_spares(
        std::min<size_t>(store.spare_blocks.size(), share_of_file(4) / format::kBlockBytes));
  }
}

Bytes make_record(const TraceLock& /*lock*/, format::Tag tag, FillRecord fill) {
  static constinit std::array<uint8_t, kLongestRecordBytes> room{};
  RecordSpace space{room.data(), room.data() + room.size()};
  space.append(tag, fill);
  return {room.data(), space.next};
}

void copy_record(Bytes record, uint8_t* to) {
  std::memcpy(to + 1, record.data() + 1, record.size() - 1);
  __atomic_store_n(to, record.front(), __ATOMIC_RELEASE);
}

void empty_cell(uint8_t* cell) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  __atomic_store_n(cell, 0, __ATOMIC_RELAXED);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

bool SharedLog::make_room(const TraceLock& lock, Shelf shelf, size_t size_bytes) {
  const SignalsHeld signals_held;
  const bool is_dictionary = shelf == Shelf::kDictionary;
  const auto used_bytes = static_cast<size_t>(space_.next - chunk_.begin());
  if (chunk_.size_bytes != kLargeChunkBytes ||
      !shelve(shelf, *chunk_.header, used_bytes, item_count_)) {
    // On the other shelves nothing may outlast what came after it, as a chunk left behind would.
    if (chunk_ && !is_dictionary) return false;
    Chunk fresh;
    if (!is_dictionary || written_bytes_ > kSmallDictionaryBytes)
      fresh = take_chunk(lock, kLargeChunkBytes);
    if (!fresh && is_dictionary) {
      fresh = take_chunk(lock, std::max(kSmallChunkBytes, sizeof(ChunkHeader) + size_bytes),
                         Claim::kEssential);
    }
    if (!fresh) return false;
    chunk_ = fresh;
  }
  start_again(shelf);
  return true;
}

void SharedLog::start_again(Shelf shelf) {
  if (!chunk_) return;
  chunk_.unlabel();
  space_ = chunk_.space();
  std::memset(space_.next, 0, static_cast<size_t>(space_.end - space_.next));
  item_count_ = 0;
  // Only activity shares the calls' shelf.
  chunk_.label(shelf == Shelf::kCalls ? ChunkKind::kActivity : ChunkKind::kDictionary);
}

bool SharedLog::append(const TraceLock& lock, Shelf shelf, Bytes record, bool starts_item) {
  if (record.empty() || (!has_room(record.size()) && !make_room(lock, shelf, record.size())))
    return false;
  copy_record(record, space_.next);
  space_.next += record.size();
  written_bytes_ += record.size();
  item_count_ += starts_item ? 1 : 0;
  return true;
}

}  // namespace gputrace::record
