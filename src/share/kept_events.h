#pragma once

#include "share/trace_writer.h"
#include "share/trim.h"

namespace gputrace::share {

// An entry, a return or an unwinding, with its first two numbers read.
struct Event {
  format::Tag tag;
  uint64_t number;  // Of its call.
  uint64_t first;   // An entry's signature; otherwise, the calls since the entry.
  uint64_t elapsed;
  read::ValueReader rest;
  TraceWriter::Cursor before;
  TraceWriter::Cursor after;
};

// Visits the events of the calls in `chosen` (all, if that is null) and of the calls inside those.
// A segment with none of them is not read.
template <class Visit>
void for_each_kept_event(const read::Process& process, uint32_t thread_number,
                         const ThreadSelection* chosen, Visit visit) {
  using format::Tag;
  const read::Thread& thread = process.threads().at(thread_number);
  const auto keeps = [&](uint64_t number) { return chosen == nullptr || chosen->keeps(number); };
  uint64_t outermost = UINT64_MAX;  // The latest, if it was kept.
  TraceWriter::Cursor cursor;
  for (auto segment = thread.segments.begin(); segment != thread.segments.end(); ++segment) {
    if (segment->first_call != cursor.next_call) outermost = UINT64_MAX;
    const uint64_t end = segment + 1 == thread.segments.end() ? UINT64_MAX : segment[1].first_call;
    if (chosen != nullptr && outermost == UINT64_MAX &&
        !chosen->keeps_any(segment->first_call, end))
      continue;
    cursor = {thread_number, thread.system_id, segment->first_call, segment->ticks};
    std::string_view records = segment->records;
    while (const auto record = read::take_record(records)) {
      const bool is_entry = record->tag == Tag::kEntry;
      if (!is_entry && record->tag != Tag::kReturn && record->tag != Tag::kUnwound) continue;
      read::ValueReader reader(record->values, &process.texts());
      const uint64_t first = reader.number();
      const uint64_t elapsed = reader.number();
      const TraceWriter::Cursor before = cursor;
      const uint64_t number = is_entry ? cursor.next_call++ : cursor.next_call - 1 - first;
      cursor.ticks += elapsed;
      if (is_entry && read::ValueReader(reader).number() == 0)
        outermost = keeps(number) ? number : UINT64_MAX;
      if (number >= outermost || keeps(number))
        visit(Event{record->tag, number, first, elapsed, reader, before, cursor});
    }
    process.file().note_progress(segment->records.size());
  }
}

}  // namespace gputrace::share
