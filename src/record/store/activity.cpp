#include "record/store/activity.h"

#include "record/store/chunk_store.h"
#include "record/store/dictionary.h"

namespace gputrace::record {
namespace {

constexpr size_t kLongestNameInPlace = 512;
constexpr size_t kLongestRecordBytes = kLongestNameInPlace + 128;

// Guarded by the TraceLock.
struct ActivityLog {
  SharedLog records;
  uint64_t dropped = 0;
  uint32_t count_in_chunk = 0;

  // Each chunk repeats the count, so that it outlasts the older ones. A chunk that cannot be
  // shelved makes way for the newest.
  bool make_room(const TraceLock& lock) {
    if (records.has_room(kLongestRecordBytes)) return true;
    if (!records.make_room(lock, Shelf::kCalls, 0)) {
      dropped += count_in_chunk;
      records.start_again(Shelf::kCalls);
    }
    count_in_chunk = 0;
    return write_dropped(lock);
  }

  bool write_dropped(const TraceLock& lock) {
    const auto count = [&](format::Encoder& values) { values.number(dropped); };
    return records.append(lock, Shelf::kCalls,
                          make_record(lock, format::Tag::kActivityDropped, count));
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
  if (!lock) return;
  const bool is_written = activity_log.make_room(lock) &&
                          activity_log.records.append(
                              lock, Shelf::kCalls, make_record(lock, format::Tag::kActivity, fill));
  is_written ? void(++activity_log.count_in_chunk) : void(++activity_log.dropped);
}

void count_dropped_activity(uint64_t count) {
  const TraceLock lock;
  if (!lock) return;
  activity_log.dropped += count;
  if (activity_log.make_room(lock)) activity_log.write_dropped(lock);
}

void forget_activity() { activity_log = {}; }

}  // namespace gputrace::record
