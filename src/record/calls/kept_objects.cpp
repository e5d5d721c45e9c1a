// Most objects are short-lived, so a new one has cells, which its release gives back. When those
// run out, the survivors move to a shelf and leave nothing in memory; their releases follow them
// there. A shelf loses its oldest first, so no creation outlasts its release.
#include "record/calls/kept_calls.h"
#include "record/id_table.h"
#include "record/store/cell_pool.h"

namespace gputrace::record {
namespace {

constexpr size_t kCapacity = size_t{16} * 1024;
constexpr uint64_t kMostCellBytes = uint64_t{2} << 20U;
// The first objects, such as contexts and weights, keep their cells whatever comes later.
constexpr size_t kMostPinned = 2048;
// Moving looks at the whole table, so it waits until there is something to move.
constexpr size_t kFewestMoved = 64;

struct LiveObject {
  uint64_t key = 0;
  uint32_t references = 0;  // Zero marks an empty slot.
  bool is_pinned = false;
  bool is_shelved = false;
  CellPool::Cell creation;
  CellPool::Cell description;
};

class KeptObjects {
 public:
  // The object's slot, or the empty one where it would go.
  LiveObject& slot_for(uint64_t key) {
    size_t slot = home_of(key);
    while (slots_[slot].references != 0 && slots_[slot].key != key) slot = (slot + 1) % kCapacity;
    return slots_[slot];
  }

  LiveObject& add_new(const TraceLock& lock, uint64_t key) {
    if (LiveObject& stale = slot_for(key); stale.references != 0) remove(stale);
    LiveObject& object = add(lock, key);
    object.is_pinned = pinned_count_ < std::min<uint64_t>(kMostPinned, cell_bytes() / 1024);
    pinned_count_ += object.is_pinned ? 1 : 0;
    return object;
  }

  // Any handle that is not known may be on the shelf. Null if nothing is.
  LiveObject* find_or_assume(const TraceLock& lock, uint64_t key) {
    if (LiveObject& known = slot_for(key); known.references != 0) return &known;
    if (shelf_.written_bytes() == 0) return nullptr;
    LiveObject& object = add(lock, key);
    object.is_shelved = true;
    return &object;
  }

  void store(const TraceLock& lock, LiveObject& object, CellPool::Cell& cell, Bytes record) {
    if (cells_.store(lock, cell, record, cell_bytes())) return;
    is_short_of_cells_ = true;
    object.is_shelved = true;
    put_on_shelf(lock, record);
  }

  void put_on_shelf(const TraceLock& lock, Bytes record) {
    if (!shelf_.append(lock, Shelf::kObjects, record)) note_limit(format::Limit::kObjects);
  }

  // Closes the gap, so that objects coming and going never clog the table.
  void remove(LiveObject& object) {
    cells_.release(object.creation);
    cells_.release(object.description);
    pinned_count_ -= object.is_pinned ? 1 : 0;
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
  static size_t home_of(uint64_t key) { return static_cast<size_t>(key >> 32U) % kCapacity; }
  static uint64_t cell_bytes() { return std::min(kMostCellBytes, share_of_file(5)); }

  LiveObject& add(const TraceLock& lock, uint64_t key) {
    ++added_count_;
    if (count_ == kCapacity / 4 * 3 || (is_short_of_cells_ && added_count_ > kFewestMoved))
      move_to_shelf(lock);
    LiveObject& object = slot_for(key);
    object.key = key;
    object.references = 1;
    ++count_;
    return object;
  }

  void move_to_shelf(const TraceLock& lock) {
    size_t retained_count = 0;
    for (LiveObject& object : slots_) {
      while (object.references != 0 && !object.is_pinned) {
        for (CellPool::Cell* cell : {&object.creation, &object.description}) {
          if (*cell) put_on_shelf(lock, cell->record());
          cells_.release(*cell);
        }
        object.is_shelved = true;
        // Its count stays while there is room, or its next release would pass for its last.
        if (object.references > 1 && ++retained_count <= kCapacity / 4) break;
        remove(object);
      }
    }
    is_short_of_cells_ = false;
    added_count_ = 0;
  }

  std::array<LiveObject, kCapacity> slots_{};
  size_t count_ = 0;
  size_t pinned_count_ = 0;
  size_t added_count_ = 0;  // Since the last move.
  bool is_short_of_cells_ = false;
  CellPool cells_;
  SharedLog shelf_;
};

constinit KeptObjects kept;

uint64_t key_of(const FunctionInfo& function, Word object) {
  return mix(mix(1, function.library), object);
}

}  // namespace

void keep_creation(const FinishedCall& call, Word object) {
  const TraceLock lock;
  if (!lock) return note_limit(format::Limit::kObjects);
  LiveObject& live = kept.add_new(lock, key_of(call.function, object));
  kept.store(lock, live, live.creation, call.copy(lock));
}

void keep_description(const FinishedCall& call, Word object) {
  const TraceLock lock;
  if (!lock) return note_limit(format::Limit::kObjects);
  if (LiveObject* live = kept.find_or_assume(lock, key_of(call.function, object)))
    kept.store(lock, *live, live->description, call.copy(lock));
}

bool count_reference(const FunctionInfo& function, Word object, int change, bool is_outermost) {
  const TraceLock lock;
  if (!lock || object == 0) return false;
  const uint64_t key = key_of(function, object);
  LiveObject* live = is_outermost ? kept.find_or_assume(lock, key) : &kept.slot_for(key);
  if (live == nullptr || live->references == 0) return false;
  live->references += static_cast<uint32_t>(change);
  if (live->references != 0) return false;
  const bool is_shelved = live->is_shelved;
  kept.remove(*live);
  return is_shelved;
}

void keep_release(const FinishedCall& call) {
  const TraceLock lock;
  lock ? kept.put_on_shelf(lock, call.copy(lock)) : note_limit(format::Limit::kObjects);
}

void forget_kept_objects() { discard_memory(&kept, sizeof kept); }

}  // namespace gputrace::record
