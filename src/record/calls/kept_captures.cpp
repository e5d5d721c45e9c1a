// A graph is captured once and replayed for hours, long after its launches have been overwritten.
#include "record/calls/kept_calls.h"
#include "record/id_table.h"

namespace gputrace::record {
namespace {

constinit IdTable<8192> kept;

}  // namespace

void keep_captured_launch(const FinishedCall& call, Word kernel) {
  const uint64_t hash = mix(mix(1, call.site_hash), kernel);
  if (kept.find(hash) != 0) return;
  const TraceLock lock;
  if (lock && !kept.full(lock) && add_to_dictionary(lock, call.copy(lock, true), Need::kBulky))
    kept.add(lock, hash, 1);
}

void forget_kept_captures() { discard_memory(&kept, sizeof kept); }

}  // namespace gputrace::record
