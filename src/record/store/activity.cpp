#include "record/store/activity.h"

#include "record/store/chunk_store.h"
#include "record/store/dictionary.h"

namespace gputrace::record {
namespace {

constexpr size_t kLongestNameInPlace = 512;

// Guarded by the TraceLock.
struct ActivityLog {
  format::ChunkHeader* chunk = nullptr;
  RecordSpace space;
  uint64_t dropped = 0;

  bool write_dropped() {
    return !space
                .append(format::Tag::kActivityDropped,
                        [&](format::Encoder& values) { values.number(dropped); })
                .empty();
  }

  // Each chunk repeats the count, so that it outlasts the reuse of older ones.
  bool switch_chunk(const TraceLock& lock) {
    if (chunk != nullptr) retire_chunk(lock, chunk, 0);
    chunk = take_chunk(lock, format::ChunkKind::kActivity);
    space = chunk == nullptr ? RecordSpace() : RecordSpace::of(chunk);
    return write_dropped();
  }
};

constinit ActivityLog activity_log;

}  // namespace

void add_activity(const Activity& activity) {
  const uint32_t name_id = activity.name.empty() ? 0 : intern_text(activity.name);
  const auto fill = [&](format::Encoder& values) {
    values.number(static_cast<uint64_t>(activity.kind));
    values.signed_number(
        static_cast<int64_t>(activity.start_unix_ns - file_header().start_unix_ns));
    values.number(activity.duration_ns);
    values.number(activity.device);
    values.number(activity.stream);
    values.number(activity.size_bytes);
    values.number(activity.origin.thread);
    values.number(activity.origin.call);
    values.number(activity.origin.outermost_call);
    if (name_id != 0) return values.marked(format::kTextId, name_id);
    values.text(first(activity.name, kLongestNameInPlace));
  };
  const TraceLock lock;
  if (!lock || !activity_log.space.append(format::Tag::kActivity, fill).empty()) return;
  if (!activity_log.switch_chunk(lock) ||
      activity_log.space.append(format::Tag::kActivity, fill).empty())
    ++activity_log.dropped;
}

void count_dropped_activity(uint64_t count) {
  const TraceLock lock;
  if (!lock) return;
  activity_log.dropped += count;
  if (!activity_log.write_dropped()) activity_log.switch_chunk(lock);
}

void forget_activity() { activity_log = {}; }

}  // namespace gputrace::record
