#include "record/calls/kept_calls.h"

#include <algorithm>

#include "record/id_table.h"

namespace gputrace::record {
namespace {

// Cells of a few sizes, cut from chunks that are never retired. An empty cell has no tag, and links
// to the next empty one.
class CellPool {
 public:
  struct Cell {
    uint8_t* bytes = nullptr;
    size_t size_class = 0;

    // Of a cell that is shared. It lies past the record, where no reader looks.
    [[nodiscard]] uint32_t& owner_count() const {
      return *reinterpret_cast<uint32_t*>(bytes + kSizes[size_class] - sizeof(uint32_t));
    }
  };

  // Replaces what `cell` held. It is left empty when `allowance` chunks are already full.
  void store(const TraceLock& lock, Cell& cell, const FinishedCall& call, size_t allowance,
             bool follows_failure = false) {
    constexpr size_t kOverheadBytes = 56;  // With room for the count of owners.
    const size_t needed = kOverheadBytes + call.entry.size() + call.returned.size();
    size_t size_class = 0;
    while (size_class < kSizes.size() && kSizes[size_class] < needed) ++size_class;
    if (cell.size_class != size_class || cell.bytes == nullptr) {
      release(cell);
      if (size_class == kSizes.size()) return;
      cell = {take(lock, size_class, allowance), size_class};
      if (cell.bytes == nullptr) return;
    }
    // Checked last, as taking the cell may itself have reused that chunk.
    if (call.entry_chunk.sequence != call.entry_chunk_sequence) return;
    empty(cell.bytes);
    RecordSpace{cell.bytes, cell.bytes + kSizes[size_class]}.append(
        format::Tag::kKept, [&](format::Encoder& values) {
          for (const uint64_t number : {uint64_t{call.log.number}, call.log.system_id, call.number,
                                        call.start_ticks, call.end_ticks}) {
            values.number(number);
          }
          values.bytes(call.entry.data(), call.entry.size());
          values.bytes(call.returned.data(), call.returned.size());
          if (follows_failure) values.number(1);
        });
  }

  void release(Cell& cell) {
    if (cell.bytes == nullptr) return;
    empty(cell.bytes);
    std::memcpy(cell.bytes + kLinkOffset, &free_[cell.size_class], sizeof(uint8_t*));
    free_[cell.size_class] = cell.bytes;
    cell = {};
  }

 private:
  static constexpr std::array<uint32_t, 3> kSizes = {160, 1024, 8184};
  static constexpr size_t kLinkOffset = 8;

  static void empty(uint8_t* cell) {
    __atomic_store_n(cell, 0, __ATOMIC_RELAXED);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  uint8_t* take(const TraceLock& lock, size_t size_class, size_t allowance) {
    if (uint8_t* cell = free_[size_class]) {
      std::memcpy(&free_[size_class], cell + kLinkOffset, sizeof(uint8_t*));
      return cell;
    }
    RecordSpace& space = unused_[size_class];
    if (space.end - space.next < static_cast<ptrdiff_t>(kSizes[size_class])) {
      format::ChunkHeader* chunk =
          chunk_count_ < allowance ? take_chunk(lock, format::ChunkKind::kCells, kSizes[size_class])
                                   : nullptr;
      if (chunk == nullptr) return nullptr;
      ++chunk_count_;
      space = RecordSpace::of(chunk);
    }
    space.next += kSizes[size_class];
    return space.next - kSizes[size_class];
  }

  std::array<uint8_t*, kSizes.size()> free_{};
  std::array<RecordSpace, kSizes.size()> unused_{};
  size_t chunk_count_ = 0;
};

struct LiveObject {
  uint64_t key = 0;
  uint32_t references = 0;  // Zero marks an empty slot.
  CellPool::Cell creation;
  CellPool::Cell description;
};

class ObjectTable {
 public:
  // The object's slot, or the empty one where it would go.
  LiveObject& slot_for(uint64_t key) {
    size_t slot = home_of(key);
    while (slots_[slot].references != 0 && slots_[slot].key != key) slot = (slot + 1) % kCapacity;
    return slots_[slot];
  }

  bool occupy(LiveObject& object, uint64_t key) {
    if (object.references == 0 && count_ == kCapacity / 4 * 3) return false;
    if (object.references == 0) ++count_;
    object.key = key;
    object.references = 1;
    return true;
  }

  // Closes the gap, so that objects coming and going never clog the table.
  void vacate(LiveObject& object) {
    auto gap = static_cast<size_t>(&object - slots_.data());
    for (size_t next = (gap + 1) % kCapacity; slots_[next].references != 0;
         next = (next + 1) % kCapacity) {
      if ((next - home_of(slots_[next].key)) % kCapacity < (next - gap) % kCapacity) continue;
      slots_[gap] = slots_[next];
      gap = next;
    }
    slots_[gap] = {};
    --count_;
  }

 private:
  static constexpr size_t kCapacity = size_t{64} * 1024;

  static size_t home_of(uint64_t key) { return static_cast<size_t>(key >> 32U) % kCapacity; }

  std::array<LiveObject, kCapacity> slots_{};
  size_t count_ = 0;
};

struct FailureSite {
  CellPool::Cell first;
  CellPool::Cell latest;
  uint32_t thread = 0;  // That of the latest failure, which the successes follow.
  FailureWatch watch;
  std::array<CellPool::Cell, format::kSitesKeptAfterFailure> successes;
  uint32_t sites_of_its_kind = 0;  // Counted in the first site of each function and status.
};

constexpr uint32_t kMostSites = 3072;

// Each kind of call has its own pool, so that none can crowd out another.
struct KeptCalls {
  CellPool object_cells;
  CellPool probe_cells;
  CellPool failure_cells;
  CellPool success_cells;
  uint32_t site_count = 0;
  uint32_t probe_site_count = 0;
  IdTable<size_t{2} * kMostSites> site_ids;
  IdTable<size_t{2} * kMostSites> first_site_of_kind;
  std::array<FailureSite, kMostSites + 1> sites{};
  ObjectTable objects;
};

constinit KeptCalls kept;

uint64_t key_of(const FunctionInfo& function, Word object) {
  return mix(mix(1, function.library), object);
}

void store_failure(const TraceLock& lock, FailureSite& site, CellPool::Cell& cell,
                   const FinishedCall& call) {
  if (call.function.only_asks) return kept.probe_cells.store(lock, cell, call, chunk_share(64) + 1);
  kept.failure_cells.store(lock, cell, call, chunk_share(16) + 2);
  for (CellPool::Cell& success : std::span(site.successes).first(site.watch.site_count)) {
    if (success.bytes != nullptr && --success.owner_count() == 0)
      kept.success_cells.release(success);
  }
  site.thread = call.log.number;
  site.watch = call.log.watch = {.last_call = call.number + format::kCallsWatchedAfterFailure};
}

}  // namespace

void keep_creation(const FinishedCall& call, Word object) {
  const TraceLock lock;
  if (!lock) return;
  const uint64_t key = key_of(call.function, object);
  LiveObject& live = kept.objects.slot_for(key);
  if (!kept.objects.occupy(live, key)) return;
  kept.object_cells.release(live.description);
  kept.object_cells.store(lock, live.creation, call, chunk_share(5));
}

void keep_description(const FinishedCall& call, Word object) {
  const TraceLock lock;
  if (!lock) return;
  LiveObject& live = kept.objects.slot_for(key_of(call.function, object));
  if (live.references != 0) kept.object_cells.store(lock, live.description, call, chunk_share(5));
}

void count_reference(const FunctionInfo& function, Word object, int change) {
  const TraceLock lock;
  if (!lock) return;
  LiveObject& live = kept.objects.slot_for(key_of(function, object));
  if (live.references == 0) return;
  live.references += static_cast<uint32_t>(change);
  if (live.references != 0) return;
  kept.object_cells.release(live.creation);
  kept.object_cells.release(live.description);
  kept.objects.vacate(live);
}

void keep_failure(const FinishedCall& call, int32_t status) {
  const uint64_t kind_hash = mix(mix(1, static_cast<uint64_t>(&call.function - kFunctions)),
                                 static_cast<uint32_t>(status));
  uint64_t site_hash = mix(kind_hash, call.site_hash);
  // Polls fail millions of times; one example is enough, and avoids the lock.
  if (call.function.only_asks && kept.site_ids.find(site_hash) != 0) return;
  const TraceLock lock;
  if (!lock) return;
  // One failure from thousands of call sites must leave room for others, so its later ones share an
  // entry.
  const uint32_t first_site = kept.first_site_of_kind.find(kind_hash);
  const bool has_had_its_share =
      first_site != 0 && kept.sites[first_site].sites_of_its_kind >=
                             std::min<size_t>(8 + chunk_share(4), kMostSites / 16);
  if (has_had_its_share && kept.site_ids.find(site_hash) == 0) site_hash = kind_hash;
  if (const uint32_t site = kept.site_ids.find(site_hash))
    return store_failure(lock, kept.sites[site], kept.sites[site].latest, call);
  if (kept.site_count == kMostSites ||
      (call.function.only_asks && kept.probe_site_count == kMostSites / 3))
    return;
  if (call.function.only_asks) ++kept.probe_site_count;
  const uint32_t site = ++kept.site_count;
  kept.site_ids.add(lock, site_hash, site);
  if (first_site == 0) kept.first_site_of_kind.add(lock, kind_hash, site);
  ++kept.sites[first_site == 0 ? site : first_site].sites_of_its_kind;
  store_failure(lock, kept.sites[site], kept.sites[site].first, call);
}

// Several failures in a row share one copy of each success, which lasts until all have been
// replaced.
void keep_success(const FinishedCall& call) {
  call.log.watch.add(call.site_hash);
  const TraceLock lock;
  if (!lock) return;
  CellPool::Cell cell;
  kept.success_cells.store(lock, cell, call, chunk_share(32) + 2, true);
  uint32_t owner_count = 0;
  for (FailureSite& site : std::span(kept.sites).subspan(1, kept.site_count)) {
    if (site.thread != call.log.number || !site.watch.wants(call.number, call.site_hash)) continue;
    site.successes[site.watch.site_count] = cell;
    site.watch.add(call.site_hash);
    ++owner_count;
  }
  if (owner_count == 0) kept.success_cells.release(cell);
  if (cell.bytes != nullptr) cell.owner_count() = owner_count;
}

void forget_kept_calls() { discard_memory(&kept, sizeof kept); }

}  // namespace gputrace::record
