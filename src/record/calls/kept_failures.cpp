#include <algorithm>

#include "record/calls/kept_calls.h"
#include "record/id_table.h"
#include "record/store/cell_pool.h"

namespace gputrace::record {
namespace {

struct FailureSite {
  CellPool::Cell latest;
  uint32_t thread = 0;  // That of the latest failure, which the successes follow.
  FailureWatch watch;
  std::array<CellPool::Cell, format::kSitesKeptAfterFailure> successes;
  uint32_t sites_of_its_kind = 0;  // Counted in the first site of each function and status.
};

constexpr uint32_t kMostSites = 3072;

constexpr uint64_t kMostCellBytes = uint64_t{1} << 20U;

// A first failure never changes, so it goes in the dictionary.
struct KeptFailures {
  CellPool failure_cells;
  CellPool success_cells;
  uint32_t site_count = 0;
  uint32_t probe_site_count = 0;
  IdTable<size_t{2} * kMostSites> site_ids;
  IdTable<size_t{2} * kMostSites> first_site_of_kind;
  std::array<FailureSite, kMostSites + 1> sites{};
};

constinit KeptFailures kept;

void store_failure(const TraceLock& lock, FailureSite& site, const FinishedCall& call,
                   bool is_first) {
  const Need need = call.function.only_asks ? Need::kUseful : Need::kEvidence;
  const bool is_kept = (is_first && add_to_dictionary(lock, call.copy(lock), need)) ||
                       call.function.only_asks ||
                       kept.failure_cells.store(lock, site.latest, call.copy(lock),
                                                std::min(kMostCellBytes, share_of_file(12)));
  if (!is_kept) note_limit(format::Limit::kFailures);
  if (call.function.only_asks) return;
  note_state(format::State::kHasFailed);
  for (CellPool::Cell& success : std::span(site.successes).first(site.watch.site_count)) {
    if (success && --success.owner_count() == 0) kept.success_cells.release(success);
  }
  site.thread = call.log.number;
  site.watch = call.log.watch = {.last_call = call.number + format::kCallsWatchedAfterFailure};
}

}  // namespace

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
      first_site != 0 &&
      kept.sites[first_site].sites_of_its_kind >=
          std::min<uint64_t>(8 + share_of_file(4) / format::kBlockBytes, kMostSites / 16);
  if (has_had_its_share && kept.site_ids.find(site_hash) == 0) site_hash = kind_hash;
  if (const uint32_t site = kept.site_ids.find(site_hash))
    return store_failure(lock, kept.sites[site], call, false);
  if (kept.site_count == kMostSites ||
      (call.function.only_asks && kept.probe_site_count == kMostSites / 3))
    return note_limit(format::Limit::kFailures);
  if (call.function.only_asks) ++kept.probe_site_count;
  const uint32_t site = ++kept.site_count;
  kept.site_ids.add(lock, site_hash, site);
  if (first_site == 0) kept.first_site_of_kind.add(lock, kind_hash, site);
  ++kept.sites[first_site == 0 ? site : first_site].sites_of_its_kind;
  store_failure(lock, kept.sites[site], call, true);
}

// Several failures in a row share one copy of each success, which lasts until all have been
// replaced.
void keep_success(const FinishedCall& call) {
  call.log.watch.add(call.site_hash);
  const TraceLock lock;
  if (!lock) return;
  CellPool::Cell cell;
  kept.success_cells.store(lock, cell, call.copy(lock, true),
                           std::min(kMostCellBytes / 2, share_of_file(16)));
  uint32_t owner_count = 0;
  for (FailureSite& site : std::span(kept.sites).subspan(1, kept.site_count)) {
    if (site.thread != call.log.number || !site.watch.wants(call.number, call.site_hash)) continue;
    site.successes[site.watch.site_count] = cell;
    site.watch.add(call.site_hash);
    ++owner_count;
  }
  if (owner_count == 0) kept.success_cells.release(cell);
  if (cell) cell.owner_count() = owner_count;
}

void forget_kept_failures() { discard_memory(&kept, sizeof kept); }

}  // namespace gputrace::record
