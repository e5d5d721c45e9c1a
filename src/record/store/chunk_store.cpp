#include "record/store/chunk_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "record/process/clock.h"
#include "record/process/guarded_read.h"

namespace gputrace::record {
namespace {

using format::ChunkHeader;
using format::kChunkBytes;

constexpr size_t kFirstExtentChunks = 4;
constexpr size_t kLargestExtentChunks = 32;

struct Retired {
  ChunkHeader* chunk;
  uint32_t call_count;
};

// Extents double up to the largest size, and the last ones may be cut short by a limit.
size_t most_extents(size_t bound_chunks) { return bound_chunks / kLargestExtentChunks + 16; }

// A part of the file that is filled with zeros and mapped.
struct Extent {
  uint8_t* begin = nullptr;
  size_t chunks = 0;
};

// Guards the end of the file and the spare extent. Whoever holds it does not wait for a TraceLock.
using GrowthLock = TimedLock<Extent>;

struct Store {
  Path path;
  format::FileHeader* header = nullptr;
  size_t bound_chunks = 0;
  size_t file_chunks = 0;  // This and can_grow change only under both locks.
  bool can_grow = false;
  bool spare_was_asked_for = false;
  Extent spare;
  uint8_t* fresh = nullptr;
  size_t fresh_chunks = 0;
  uint64_t sequence = 0;
  Retired* retired = nullptr;  // A ring of bound_chunks entries, oldest first.
  size_t oldest = 0;
  size_t retired_count = 0;
  AddressRange* extents = nullptr;
  size_t extent_count = 0;
};

constinit Store store;

// Writing past RLIMIT_FSIZE would kill the program with SIGXFSZ.
size_t chunks_within_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return static_cast<size_t>(limit.rlim_cur / kChunkBytes);
}

// Real zeros, not a hole: a store to a hole on a full disk is a SIGBUS. They also bring the pages
// into the cache in bulk, which is cheaper than a fault for each.
int append_zeros(const File& file, size_t size_bytes) {
  static constinit std::array<char, kChunkBytes> zeros{};
  while (size_bytes > 0) {
    const long count =
        syscall(SYS_write, file.descriptor(), zeros.data(), std::min(size_bytes, zeros.size()));
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) size_bytes -= static_cast<size_t>(count);
  }
  return 0;
}

// In glibc 2.17, lseek is a point at which a thread can be cancelled.
off64_t seek_to_end(const File& file) {
#if defined(SYS__llseek)
  off64_t size = 0;
  return syscall(SYS__llseek, file.descriptor(), 0, 0, &size, SEEK_END) == 0 ? size : -1;
#else
  return syscall(SYS_lseek, file.descriptor(), off64_t{0}, SEEK_END);
#endif
}

int make_spare(const File& file, size_t chunks) {
  const size_t allowed = chunks_within_file_limit();
  if (allowed <= store.file_chunks) return EFBIG;
  chunks = std::min(chunks, allowed - store.file_chunks);
  const auto offset = static_cast<off64_t>(store.file_chunks) * static_cast<off64_t>(kChunkBytes);
  // Anything else at this path is not the file that we made.
  if (const off64_t size = seek_to_end(file); size != offset) return size < 0 ? errno : ESTALE;
  int error = append_zeros(file, chunks * kChunkBytes);
  if (error == 0) {
    void* extent = mmap64(nullptr, chunks * kChunkBytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                          file.descriptor(), offset);
    if (extent != MAP_FAILED) {
      store.spare = {static_cast<uint8_t*>(extent), chunks};
      return 0;
    }
    error = errno == ENOMEM ? ENOMEM : ENODEV;
  }
  // The program may need the last of the disk more than we do.
  [[maybe_unused]] const int ignored = ftruncate64(file.descriptor(), offset);
  return error;
}

void note_file_size() { store.header->file_bytes = uint64_t{store.file_chunks} * kChunkBytes; }

void use_spare() {
  const Extent extent = std::exchange(store.spare, {});
  store.spare_was_asked_for = false;
  store.fresh = extent.begin;
  store.fresh_chunks = extent.chunks;
  store.file_chunks += extent.chunks;
  const auto begin = reinterpret_cast<uintptr_t>(extent.begin);
  if (store.extent_count + 1 < most_extents(store.bound_chunks))
    store.extents[store.extent_count++] = {begin, begin + extent.chunks * kChunkBytes};
}

int ensure_spare(const GrowthLock& /*lock*/) {
  if (store.spare.begin != nullptr) return 0;
  const File file(store.path.c_str(), O_RDWR | O_NOFOLLOW);
  const size_t chunks =
      std::min({store.file_chunks, kLargestExtentChunks, store.bound_chunks - store.file_chunks});
  return file ? make_spare(file, chunks) : errno;
}

void grow() {
  const GrowthLock lock;
  if (!lock) return;
  const int error = ensure_spare(lock);
  if (error == 0) use_spare();
  // Descriptors may be free again by the next chunk.
  if (error == EMFILE || error == ENFILE) return;
  store.can_grow = error == 0 && store.file_chunks < store.bound_chunks;
  note_file_size();
  if (error != 0) {
    warn({"cannot extend ", store.path.view(), ": ", describe_errno(error),
          ". Only the newest calls will be kept."});
  }
}

uint8_t* take_fresh_chunk() {
  if (store.fresh_chunks == 0 && store.can_grow) grow();
  if (store.fresh_chunks == 0) return nullptr;
  --store.fresh_chunks;
  store.fresh += kChunkBytes;
  return store.fresh - kChunkBytes;
}

ChunkHeader* reuse_oldest_chunk() {
  if (store.retired_count == 0) return nullptr;
  const Retired oldest = store.retired[store.oldest];
  store.oldest = (store.oldest + 1) % store.bound_chunks;
  --store.retired_count;
  __atomic_fetch_add(&store.header->dropped_calls, oldest.call_count, __ATOMIC_RELAXED);
  // Marked unused first, so that a death halfway through the wipe leaves nothing half true.
  oldest.chunk->kind = format::ChunkKind::kUnused;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::memset(oldest.chunk, 0, kChunkBytes);
  return oldest.chunk;
}

void label(ChunkHeader& chunk, format::ChunkKind kind, uint32_t cell_bytes) {
  chunk.cell_bytes = cell_bytes;
  __atomic_store_n(&chunk.sequence, ++store.sequence, __ATOMIC_RELAXED);
  __atomic_store(&chunk.kind, &kind, __ATOMIC_RELEASE);
}

ChunkHeader* first_chunk() { return reinterpret_cast<ChunkHeader*>(store.header + 1); }

}  // namespace

int create_trace_file(const char* path, uint64_t bound_bytes) {
  if (chunks_within_file_limit() < kFirstExtentChunks) return EFBIG;
  const File file(path, O_RDWR | O_CREAT | O_EXCL);
  if (!file) return errno;
  store.bound_chunks = static_cast<size_t>(bound_bytes / kChunkBytes);
  store.retired = static_cast<Retired*>(map_memory(store.bound_chunks * sizeof(Retired)));
  store.extents = static_cast<AddressRange*>(
      map_memory(most_extents(store.bound_chunks) * sizeof(AddressRange)));
  const bool has_memory = store.retired != nullptr && store.extents != nullptr;
  if (const int error = has_memory ? make_spare(file, kFirstExtentChunks) : ENOMEM) {
    syscall(SYS_unlinkat, AT_FDCWD, path, 0);
    forget_trace_file();
    return error;
  }
  use_spare();
  store.path.clear() << path;
  store.header = reinterpret_cast<format::FileHeader*>(take_fresh_chunk());
  store.can_grow = true;
  store.header->version = format::kVersion;
  store.header->pointer_bytes = sizeof(void*);
  note_file_size();
  start_clock(*store.header);
  label(*first_chunk(), format::ChunkKind::kDictionary, 0);
  __atomic_store_n(&store.header->magic, format::kMagic, __ATOMIC_RELEASE);
  return 0;
}

void forget_trace_file() {
  GrowthLock::reset_after_fork();
  unmap_memory(store.retired, store.bound_chunks * sizeof(Retired));
  unmap_memory(store.extents, most_extents(store.bound_chunks) * sizeof(AddressRange));
  discard_memory(&store, sizeof store);
}

bool replace_lost_page(uintptr_t address) {
  const auto page_bytes = static_cast<uintptr_t>(getpagesize());
  const bool is_ours =
      std::ranges::any_of(std::span(store.extents, store.extent_count),
                          [&](const AddressRange& extent) { return extent.contains(address); });
  return is_ours &&
         mmap(reinterpret_cast<void*>(address / page_bytes * page_bytes), page_bytes,
              PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

format::FileHeader& file_header() { return *store.header; }

RecordSpace first_dictionary_space() {
  return {reinterpret_cast<uint8_t*>(first_chunk() + 1),
          reinterpret_cast<uint8_t*>(store.header) + kChunkBytes};
}

size_t chunk_share(size_t divisor) {
  // A file that stopped growing early must still leave most of itself to calls.
  return (store.can_grow ? store.bound_chunks : store.file_chunks) / divisor;
}

bool chunks_are_scarce(const TraceLock& /*lock*/) {
  return !store.can_grow && store.fresh_chunks + store.retired_count < store.file_chunks / 3;
}

ChunkHeader* take_chunk(const TraceLock& /*lock*/, format::ChunkKind kind, uint32_t cell_bytes) {
  auto* chunk = reinterpret_cast<ChunkHeader*>(take_fresh_chunk());
  if (chunk == nullptr) chunk = reuse_oldest_chunk();
  if (chunk != nullptr) label(*chunk, kind, cell_bytes);
  calibrate_clock(*store.header);
  return chunk;
}

void retire_chunk(const TraceLock& /*lock*/, ChunkHeader* chunk, uint32_t call_count) {
  store.retired[(store.oldest + store.retired_count++) % store.bound_chunks] = {chunk, call_count};
}

bool should_grow_ahead(const TraceLock& /*lock*/) {
  // A small trace grows quickly enough when it must, and so stays small.
  return store.can_grow && store.file_chunks > kLargestExtentChunks &&
         store.fresh_chunks <= kLargestExtentChunks * 3 / 4 &&
         !std::exchange(store.spare_was_asked_for, true);
}

void grow_ahead() {
  // An error is left for `grow` to meet again, and to report.
  if (const GrowthLock lock; lock && store.can_grow) ensure_spare(lock);
}

void count_unrecorded_call() {
  __atomic_fetch_add(&store.header->unrecorded_calls, 1, __ATOMIC_RELAXED);
}

}  // namespace gputrace::record
