// While a rank hangs, a watchdog's polls can overwrite the collectives that it hangs in.
#include <algorithm>
#include <utility>

#include "record/calls/kept_calls.h"
#include "record/id_table.h"
#include "record/store/cell_pool.h"

namespace gputrace::record {
namespace {

constexpr size_t kMostChannels = 6144;
// About as many launches as a GPU lets a program run ahead.
constexpr size_t kMostRecent = 1024;
constexpr size_t kUsualCellBytes = 320;

struct Channel {
  uint64_t count = 0;
  uint64_t recent_count = 0;
  CellPool::Cell last;  // Once none of its calls is recent.
};

struct Recent {
  CellPool::Cell cell;
  uint32_t channel = 0;
};

struct KeptCollectives {
  CellPool cells;
  uint32_t channel_count = 0;
  uint64_t kept_count = 0;
  IdTable<kMostChannels / 3 * 4> channel_ids;
  std::array<Channel, kMostChannels + 1> channels{};
  std::array<Recent, kMostRecent> recent{};
};

constinit KeptCollectives kept;

}  // namespace

uint64_t number_in_channel(uint64_t channel_hash) {
  const TraceLock lock;
  uint32_t id = lock ? kept.channel_ids.find(channel_hash) : 0;
  if (id == 0) {
    if (!lock || kept.channel_count == kMostChannels) {
      note_limit(format::Limit::kCollectives);
      return 0;
    }
    id = ++kept.channel_count;
    kept.channel_ids.add(lock, channel_hash, id);
  }
  open_channel = id;
  return ++kept.channels[id].count;
}

void keep_collective(const FinishedCall& call) {
  const TraceLock lock;
  if (!lock) return;
  const uint64_t room_bytes = share_of_file(8);
  const uint64_t length = std::clamp<uint64_t>(room_bytes / 2 / kUsualCellBytes, 1, kMostRecent);
  Recent& oldest = kept.recent[static_cast<size_t>(kept.kept_count++ % length)];
  if (Channel& its = kept.channels[oldest.channel]; oldest.channel != 0 && --its.recent_count == 0)
    its.last = std::exchange(oldest.cell, {});
  Channel& channel = kept.channels[open_channel];
  kept.cells.release(channel.last);
  ++channel.recent_count;
  oldest.channel = open_channel;
  if (!kept.cells.store(lock, oldest.cell, call.copy(lock, true), room_bytes))
    note_limit(format::Limit::kCollectives);
}

void forget_kept_collectives() { discard_memory(&kept, sizeof kept); }

}  // namespace gputrace::record
