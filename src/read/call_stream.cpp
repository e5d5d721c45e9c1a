#include "read/call_stream.h"

#include <algorithm>
#include <queue>

#include "read/limits.h"
#include "read/progress.h"

namespace gputrace::read {
namespace {

using format::Tag;

// What entries and returns have in common.
struct Event {
  Tag tag;
  uint64_t number;  // Of the call.
  uint64_t ticks;
  uint64_t signature;
  uint64_t parent;
  std::string_view rest;
};

// A place in a thread's records. Copy it to look ahead.
class EventCursor {
 public:
  EventCursor(const Process& process, const Thread& thread)
      : process_(&process), segments_(thread.segments) {}

  // How many records and segments it has passed.
  [[nodiscard]] uint64_t steps() const { return steps_; }

  bool next(Event& event) {
    for (;;) {
      ++steps_;
      const auto record = take_record(records_);
      if (!record) {
        if (!start_segment()) return false;
        continue;
      }
      if (record->tag != Tag::kEntry && record->tag != Tag::kReturn && record->tag != Tag::kUnwound)
        continue;
      ValueReader values(record->values, &process_->texts());
      const uint64_t first = values.number();
      ticks_ += values.number();
      if (record->tag == Tag::kEntry) {
        const uint64_t back = values.number();
        event = {Tag::kEntry,  next_call_, ticks_, first, back == 0 ? 0 : next_call_ - back,
                 values.rest()};
        ++next_call_;
      } else {
        event = {record->tag, next_call_ - 1 - first, ticks_, 0, 0, values.rest()};
      }
      return true;
    }
  }

 private:
  bool start_segment() {
    if (segments_.empty()) return false;
    const Segment& segment = segments_.front();
    segments_ = segments_.subspan(1);
    records_ = segment.records;
    next_call_ = segment.first_call;
    ticks_ = segment.ticks;
    process_->file().note_progress(records_.size());
    return true;
  }

  const Process* process_;
  std::span<const Segment> segments_;
  std::string_view records_;
  uint64_t next_call_ = 0;
  uint64_t ticks_ = 0;
  uint64_t steps_ = 0;
};

// Yields one thread's calls in the order they were entered.
class ThreadCalls {
 public:
  ThreadCalls(const Process& process, uint32_t number, const Thread& thread)
      : process_(&process),
        thread_number_(number),
        thread_(&thread),
        kept_(thread.kept.begin()),
        cursor_(process, thread) {}

  [[nodiscard]] const Call& current() const { return call_; }

  bool advance() {
    for (;;) {
      while (!has_entry_ && cursor_.next(entry_)) has_entry_ = entry_.tag == Tag::kEntry;
      if (kept_ != thread_->kept.end() && (!has_entry_ || kept_->first < entry_.number)) {
        const auto& [number, kept] = *kept_++;
        if (take_kept(number, kept)) return true;
      } else if (!has_entry_) {
        return false;
      } else {
        has_entry_ = false;
        if (take_entry()) return true;
      }
    }
  }

 private:
  bool begin_call(const Event& entry) {
    auto& [id, signature] = recent_[entry.signature % recent_.size()];
    if (id != entry.signature || signature == nullptr)
      signature = process_->signature(id = entry.signature);
    call_.signature = signature;
    call_.process = process_;
    call_.thread = thread_number_;
    call_.number = entry.number;
    call_.parent = entry.parent;
    call_.start_ns = process_->time_ns(entry.ticks);
    call_.end_ns = 0;
    call_.status = 0;
    call_.is_sample = false;
    call_.entry = entry.rest;
    call_.returned = {};
    call_.stack_id = static_cast<uint32_t>(ValueReader(entry.rest, &process_->texts()).number());
    while (!open_.empty() && open_.back() != entry.parent) open_.pop_back();
    // The parent itself may have been overwritten.
    if (open_.empty() && entry.parent != 0) open_.push_back(entry.parent);
    call_.depth = static_cast<uint8_t>(open_.size());
    return call_.signature != nullptr;
  }

  void end_call(const Event& end) {
    call_.end_ns = process_->time_ns(end.ticks);
    call_.state = end.tag == Tag::kReturn ? Call::State::kReturned : Call::State::kUnwound;
    if (end.tag != Tag::kReturn) return;
    ValueReader values(end.rest, &process_->texts());
    call_.status = static_cast<int32_t>(values.next().signed_number());
    call_.returned = values.rest();
    if (call_.status == 0) return;
    if (const Value whole = call_.notes()[format::kWholeStackNote])
      call_.stack_id = static_cast<uint32_t>(whole.number());
  }

  bool take_entry() {
    if (!begin_call(entry_)) return false;
    EventCursor ahead = cursor_;
    find_end(ahead);
    looked_ahead_ += ahead.steps() - cursor_.steps();
    furthest_ = std::max(furthest_, ahead.steps());
    return true;
  }

  // A record is passed once for each call around it. Calls that nest without end, or whose parents
  // are made up, would make that quadratic.
  [[nodiscard]] bool has_looked_too_often() const {
    return looked_ahead_ > 2 * kDeepestCall * furthest_;
  }

  void find_end(EventCursor& ahead) {
    Event event{};
    for (bool has_children = false; ahead.next(event); has_children = true) {
      if (event.tag != Tag::kEntry && event.number == call_.number) {
        end_call(event);
        if (!has_children) cursor_ = ahead;
        return;
      }
      if (!has_children) open_.push_back(call_.number);
      // Whatever is not inside this call shows that it ended, though not how.
      const bool is_inside =
          event.tag == Tag::kEntry ? event.parent >= call_.number : event.number > call_.number;
      if (!is_inside || open_.size() > kDeepestCall || has_looked_too_often()) {
        call_.state = Call::State::kReturnLost;
        open_.pop_back();
        return;
      }
    }
    call_.state =
        process_->may_lack_any_call() ? Call::State::kReturnLost : Call::State::kNeverReturned;
  }

  bool take_kept(uint64_t number, const KeptCall& kept) {
    ValueReader entry(kept.entry, &process_->texts());
    ValueReader returned(kept.returned, &process_->texts());
    const uint64_t signature = entry.number();
    for (int unused = 0; unused < 2; ++unused) {
      entry.number();
      returned.number();
    }
    if (!begin_call({Tag::kEntry, number, kept.start_ticks, signature, 0, entry.rest()}))
      return false;
    end_call({Tag::kReturn, number, kept.end_ticks, 0, 0, returned.rest()});
    call_.is_sample = kept.is_sample;
    return true;
  }

  const Process* process_;
  uint32_t thread_number_;
  const Thread* thread_;
  std::map<uint64_t, KeptCall>::const_iterator kept_;
  EventCursor cursor_;
  Event entry_{};
  bool has_entry_ = false;
  std::array<std::pair<uint64_t, const Signature*>, 32> recent_ = {};
  uint64_t looked_ahead_ = 0;
  uint64_t furthest_ = 0;
  std::vector<uint64_t> open_;
  Call call_;
};

uint64_t sort_time(const Call& call, Order order) {
  const bool from_return = order == Order::kEffect &&
                           call.signature->effect == Signature::Effect::kCreates &&
                           call.signature->role == Signature::Role::kOther && call.succeeded();
  return from_return ? call.end_ns : call.start_ns;
}

}  // namespace

void for_each_call(std::span<const Process* const> processes, Order order,
                   const std::function<void(const Call&)>& visit) {
  std::vector<ThreadCalls> threads;
  using Turn = std::pair<uint64_t, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> waiting;
  uint64_t total = 0;
  for (const Process* process : processes) {
    total += process->call_count();
    for (const auto& [number, thread] : process->threads()) {
      if (threads.emplace_back(*process, number, thread).advance()) {
        waiting.emplace(sort_time(threads.back().current(), order), threads.size() - 1);
      }
    }
  }
  Progress progress("reading calls", total);
  while (!waiting.empty()) {
    const size_t index = waiting.top().second;
    waiting.pop();
    ThreadCalls& thread = threads[index];
    bool more = true;
    do {
      visit(thread.current());
      progress.advance();
      more = thread.advance();
    } while (more &&
             (waiting.empty() || sort_time(thread.current(), order) <= waiting.top().first));
    if (more) waiting.emplace(sort_time(thread.current(), order), index);
  }
}

}  // namespace gputrace::read
