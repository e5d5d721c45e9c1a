#include "record/store/trace_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>
#include <utility>

#include "record/function_ref.h"
#include "record/process/clock.h"
#include "record/process/guarded_read.h"
#include "record/store/folder_bound.h"
#include "record/store/trace_lock.h"

namespace gputrace::record {
namespace {

using format::ChunkHeader;
using format::FileHeader;
using format::kBlockBytes;

constexpr size_t kMostMappedBlocks = 4096;
// A block that a full disk refused may be followed by one that it takes.
constexpr int kMostWriteAttempts = 3;
// Other processes may finish, and leave room in the folder.
constexpr uint32_t kBlocksBetweenClaims = 64;

// Guards the file. Whoever holds it does not wait for a TraceLock.
using DiskLock = TimedLock<struct Disk>;

// The blocks of one shelf. The first block of the file is on none, so zero means no block.
struct Row {
  uint32_t oldest = 0;
  uint32_t newest = 0;
  uint32_t block_count = 0;
  uint32_t newest_bytes = 0;
};

struct [[gnu::packed]] ShelvedBlock {
  uint32_t next;
  uint16_t item_count;
};

struct Disk {
  Path path;
  Bounds bounds;
  FileHeader* header = nullptr;
  uint64_t size_bytes = 0;
  uint32_t block_count = 0;
  std::atomic<uint32_t> most_blocks{0};
  uint32_t blocks_until_claim = 0;
  bool has_warned = false;
  bool is_gone = false;
  std::array<Row, 4> rows{};
  ShelvedBlock* shelved = nullptr;  // By block.
  std::atomic<uint32_t> dropped_texts{0};
  std::atomic<size_t> mapped_count{0};
  std::array<uintptr_t, kMostMappedBlocks> mapped{};
};

constinit Disk disk;
constinit FileHeader* parents_header = nullptr;

size_t shelved_bytes() { return (disk.bounds.file_bytes / kBlockBytes) * sizeof(ShelvedBlock); }
uint64_t offset_of(uint32_t block) { return uint64_t{block} * kBlockBytes; }
Row& row_of(Shelf shelf) { return disk.rows[static_cast<size_t>(shelf)]; }

void set_bits(uint32_t& word, uint32_t bits) {
  const BusErrorsLetIn bus_errors;
  if ((__atomic_load_n(&word, __ATOMIC_RELAXED) & bits) != bits)
    __atomic_fetch_or(&word, bits, __ATOMIC_RELAXED);
}

void set_size(uint64_t size_bytes) {
  disk.size_bytes = std::max(disk.size_bytes, size_bytes);
  if (disk.header != nullptr) disk.header->file_bytes = disk.size_bytes;
}

void stop_growing(int error) {
  // Descriptors may be free again by the next chunk.
  if (error == EMFILE || error == ENFILE) return;
  if (error == ENOENT || error == ESTALE) disk.is_gone = true;
  disk.most_blocks = disk.block_count;
  if (std::exchange(disk.has_warned, true)) return;
  warn({"cannot extend ", disk.path.view(), ": ", describe_errno(error),
        ". Only the newest calls will be kept."});
}

// The file, open for one piece of work. Its functions return zero or an errno.
class Writer {
 public:
  explicit Writer(int flags = 0) : file_(disk.path.c_str(), O_RDWR | O_NOFOLLOW | flags) {
    // Anything else at this path is not the file that we made.
    error_ = !file_ ? errno : file_.size_bytes() != disk.size_bytes ? ESTALE : 0;
    // Writing past this would kill the program with SIGXFSZ.
    if (rlimit64 limit{}; getrlimit64(RLIMIT_FSIZE, &limit) == 0) most_bytes_ = limit.rlim_cur;
  }

  [[nodiscard]] int error() const { return error_; }

  int write(uint64_t offset, std::initializer_list<iovec> parts) {
    uint64_t end = offset;
    for (const iovec& part : parts) end += part.iov_len;
    if (end > most_bytes_) return EFBIG;
    const long count = file_.write_at(offset, parts);
    if (std::cmp_equal(count, end - offset)) {
      set_size(end);
      return 0;
    }
    const int error = count < 0 ? errno : ENOSPC;
    // The program may need the last of the disk more than we do.
    [[maybe_unused]] const int ignored = resize(disk.size_bytes);
    return error;
  }

  // Real zeros, not a hole: a store to a hole on a full disk is a SIGBUS.
  int write_zeros(uint64_t offset, size_t size_bytes) {
    static constinit std::array<char, kBlockBytes> zeros{};
    return write(offset, {{zeros.data(), size_bytes}});
  }

  // The header goes in last, so that a kill leaves the copy whole or absent. A blank one follows,
  // to hide what the block held before.
  int write_chunk(uint64_t offset, const ChunkHeader& chunk, size_t size_bytes) {
    ChunkHeader blank{};
    ChunkHeader header{chunk.kind, 0, 0, format::units_of(size_bytes), chunk.sequence};
    const bool ends_block = (offset + size_bytes) % kBlockBytes == 0;
    const int error =
        write(offset, {{&blank, sizeof blank},
                       {const_cast<ChunkHeader*>(&chunk + 1), size_bytes - sizeof chunk},
                       {&blank, ends_block ? 0 : sizeof blank}});
    return error != 0 ? error : write(offset, {{&header, sizeof header}});
  }

  int map(uint32_t block, uint8_t*& begin) const {
    void* memory = mmap64(nullptr, kBlockBytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                          file_.descriptor(), static_cast<off64_t>(offset_of(block)));
    if (memory == MAP_FAILED) return errno == ENOMEM || errno == EAGAIN ? ENOMEM : ENODEV;
    begin = static_cast<uint8_t*>(memory);
    disk.mapped[disk.mapped_count] = reinterpret_cast<uintptr_t>(memory);
    ++disk.mapped_count;
    return 0;
  }

  // Other processes see a claim as the file's size, so that is set before they may look.
  bool claim(uint64_t needed_bytes) {
    if (disk.bounds.folder_bytes == 0 || needed_bytes <= disk.size_bytes) return true;
    const FolderClaim claim(disk.path.view(), disk.bounds, disk.size_bytes, needed_bytes);
    given_up_ += claim.given_up();
    if (const uint64_t size = claim.size_bytes(); size != 0 && resize(size) == 0) set_size(size);
    note_given_up();
    return claim.size_bytes() != 0;
  }

  void note_given_up() {
    if (disk.header != nullptr) disk.header->given_up_processes += std::exchange(given_up_, 0);
  }

 private:
  [[nodiscard]] int resize(uint64_t size_bytes) const {
    return size_bytes > most_bytes_
               ? -1
               : ftruncate64(file_.descriptor(), static_cast<off64_t>(size_bytes));
  }

  File file_;
  int error_ = 0;
  uint64_t most_bytes_ = UINT64_MAX;
  uint32_t given_up_ = 0;
};

uint32_t take_oldest(Shelf shelf) {
  Row& row = row_of(shelf);
  const uint32_t block = row.oldest;
  if (block == 0) return 0;
  const ShelvedBlock dropped = disk.shelved[block];
  row.oldest = dropped.next;
  if (--row.block_count == 0) row = {};
  if (shelf == Shelf::kCalls) count_dropped_calls(dropped.item_count);
  if (shelf == Shelf::kObjects) note_limit(format::Limit::kObjects);
  if (shelf == Shelf::kTexts) {
    disk.dropped_texts += dropped.item_count;
    note_limit(format::Limit::kTexts);
  }
  return block;
}

// Zero if there is none to be had.
uint32_t take_block(Writer& writer, Shelf shelf) {
  if (disk.blocks_until_claim != 0) --disk.blocks_until_claim;
  if (disk.block_count < disk.most_blocks && disk.blocks_until_claim == 0) {
    if (writer.claim(offset_of(disk.block_count + 1))) return disk.block_count++;
    disk.blocks_until_claim = kBlocksBetweenClaims;
  }
  if (row_of(Shelf::kTexts).block_count > disk.block_count / 8) return take_oldest(Shelf::kTexts);
  if (row_of(Shelf::kObjects).block_count > disk.block_count / 8 * 3)
    return take_oldest(Shelf::kObjects);
  const uint32_t block = take_oldest(Shelf::kCalls);
  return block != 0 || shelf == Shelf::kDictionary ? block : take_oldest(shelf);
}

// `work` returns zero, an errno, or this when the file has no block for it.
constexpr int kNoBlock = -1;

bool with_file(FunctionRef<int(Writer&)> work) {
  const DiskLock lock;
  if (!lock || disk.is_gone) return false;
  Writer writer;
  int error = writer.error();
  if (error != 0) stop_growing(error);
  for (int attempt = 0; writer.error() == 0 && attempt < kMostWriteAttempts; ++attempt) {
    error = work(writer);
    if (error <= 0) break;
    stop_growing(error);
  }
  return error == 0;
}

int write_header(Writer& writer) {
  writer.claim(kSmallestFileBytes);
  uint8_t* begin = nullptr;
  if (const int error = writer.write_zeros(0, kSmallestFileBytes)) return error;
  if (const int error = writer.map(0, begin)) return error;
  disk.block_count = 1;
  disk.header = reinterpret_cast<FileHeader*>(begin);
  disk.header->version = format::kVersion;
  disk.header->pointer_bytes = sizeof(void*);
  set_size(0);
  writer.note_given_up();
  start_clock(*disk.header);
  __atomic_store_n(&disk.header->magic, format::kMagic, __ATOMIC_RELEASE);
  return 0;
}

}  // namespace

int create_trace_file(const char* path, const Bounds& bounds) {
  disk.path.clear() << path;
  Writer writer(O_CREAT | O_EXCL);
  if (writer.error() != 0) return writer.error();
  disk.bounds = bounds;
  disk.most_blocks = static_cast<uint32_t>(bounds.file_bytes / kBlockBytes);
  disk.shelved = static_cast<ShelvedBlock*>(map_memory(shelved_bytes()));
  if (const int error = disk.shelved == nullptr ? ENOMEM : write_header(writer)) {
    syscall(SYS_unlinkat, AT_FDCWD, path, 0);
    forget_trace_file();
    return error;
  }
  OwnSystemCalls::count_in(&disk.header->own_system_calls);
  return 0;
}

void forget_trace_file() {
  DiskLock::reset_after_fork();
  OwnSystemCalls::count_in(nullptr);
  if (disk.header != nullptr) parents_header = disk.header;
  unmap_memory(disk.shelved, shelved_bytes());
  discard_memory(&disk, sizeof disk);
}

FileHeader& file_header() { return *disk.header; }

void note_limit(format::Limit limit) {
  if (disk.header != nullptr) set_bits(disk.header->limits, format::bit_of(limit));
}

void note_state(format::State state) {
  if (disk.header != nullptr) set_bits(disk.header->state, format::bit_of(state));
}

void count_unrecorded_call() {
  __atomic_fetch_add(&disk.header->unrecorded_calls, 1, __ATOMIC_RELAXED);
}

void count_dropped_calls(uint32_t count) {
  __atomic_fetch_add(&disk.header->dropped_calls, count, __ATOMIC_RELAXED);
}

void note_untraced_child() {
  if (parents_header != nullptr)
    set_bits(parents_header->state, format::bit_of(format::State::kHasUntracedChild));
}

uint64_t share_of_file(size_t divisor) {
  const uint64_t most_bytes = offset_of(disk.most_blocks);
  const uint64_t folder_bytes = disk.bounds.folder_bytes;
  return (folder_bytes == 0 ? most_bytes : std::min(most_bytes, folder_bytes / 2)) / divisor;
}

bool extend_first_block(size_t from_bytes, size_t to_bytes) {
  return with_file([&](Writer& writer) {
    writer.claim(to_bytes);
    return writer.write_zeros(from_bytes, to_bytes - from_bytes);
  });
}

uint8_t* map_block() {
  uint8_t* begin = nullptr;
  with_file([&](Writer& writer) {
    // The shelves must be left something.
    if (disk.mapped_count >= std::min<size_t>(kMostMappedBlocks, size_t{disk.most_blocks} / 4 * 3))
      return kNoBlock;
    const uint32_t block = take_block(writer, Shelf::kCalls);
    if (block == 0) return kNoBlock;
    const int error = writer.write_zeros(offset_of(block), kBlockBytes);
    // Shelves need no address space, so they can go on growing without it.
    return error != 0 ? error : writer.map(block, begin) == 0 ? 0 : kNoBlock;
  });
  return begin;
}

bool shelve(Shelf shelf, const ChunkHeader& chunk, size_t size_bytes, uint32_t item_count) {
  size_bytes = size_t{format::units_of(size_bytes)} * format::kChunkUnitBytes;
  return with_file([&](Writer& writer) {
    Row& row = row_of(shelf);
    if (row.newest == 0 || row.newest_bytes + size_bytes > kBlockBytes) {
      const uint32_t block = take_block(writer, shelf);
      if (block == 0) return kNoBlock;
      disk.shelved[block] = {};
      if (row.newest != 0) disk.shelved[row.newest].next = block;
      row = {row.newest == 0 ? block : row.oldest, block, row.block_count + 1, 0};
    }
    const uint64_t offset = offset_of(row.newest) + row.newest_bytes;
    const int error = writer.write_chunk(offset, chunk, size_bytes);
    row.newest_bytes += static_cast<uint32_t>(error == 0 ? size_bytes : kBlockBytes);
    if (error == 0) disk.shelved[row.newest].item_count += static_cast<uint16_t>(item_count);
    return error;
  });
}

uint32_t dropped_text_count() { return disk.dropped_texts.load(std::memory_order_relaxed); }

bool replace_lost_page(uintptr_t address) {
  const auto page_bytes = static_cast<uintptr_t>(getpagesize());
  const auto holds_it = [&](uintptr_t block) {
    return block != 0 && address - block < kBlockBytes;
  };
  const bool is_ours =
      holds_it(reinterpret_cast<uintptr_t>(parents_header)) ||
      std::ranges::any_of(std::span(disk.mapped.data(), disk.mapped_count), holds_it);
  return is_ours &&
         mmap(reinterpret_cast<void*>(address / page_bytes * page_bytes), page_bytes,
              PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace gputrace::record
