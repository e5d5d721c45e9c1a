#include "record/store/endings.h"

#include "record/calls/call.h"
#include "record/process/clock.h"

namespace gputrace::record {
namespace {

constexpr uint32_t kCellBytes = 8184;
// After the others, since of two facts on one topic a reader takes the later.
constexpr size_t kSpareCell = static_cast<size_t>(EndingKind::kRaised) + 1;
constexpr int kLongestWait = 20'000;

constinit uint8_t* cells = nullptr;
constinit std::atomic<uint64_t> writer{0};

std::string_view topic_of(EndingKind kind) {
  switch (kind) {
    case EndingKind::kExit:
      return "exit";
    case EndingKind::kAssertion:
      return "assertion";
    case EndingKind::kAbort:
      return "abort";
    case EndingKind::kSignal:
      return "signal";
    case EndingKind::kExec:
      return "exec";
    case EndingKind::kRaised:
      break;
  }
  return "raised";
}

// Threads often crash together; the second waits, or it would kill the first halfway through.
bool become_writer() {
  const uint64_t self = thread_id();
  for (int wait = 0; wait < kLongestWait; ++wait) {
    uint64_t current = 0;
    if (writer.compare_exchange_strong(current, self)) return true;
    if (current == self) return false;
    sleep_briefly();
  }
  return false;
}

void empty(uint8_t* cell) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  __atomic_store_n(cell, 0, __ATOMIC_RELAXED);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void copy_record(const uint8_t* from, size_t value_bytes, uint8_t* to) {
  empty(to);
  std::memcpy(to + 1, from + 1, format::kRecordHeaderBytes - 1 + value_bytes);
  __atomic_store_n(to, *from, __ATOMIC_RELEASE);
}

// By way of the spare cell, so that a kill at any moment leaves the old record or the new.
void write_cell(EndingKind kind, FillRecord fill, const LocatedStack* stack = nullptr,
                std::span<const PythonFrame> python = {}) {
  uint8_t* spare = cells + kSpareCell * kCellBytes;
  const auto encode = [&](format::Encoder& values) {
    values.text(topic_of(kind));
    values.pair("ticks", read_ticks());
    values.pair("system_thread", thread_id());
    fill(values);
    if (stack == nullptr) return;
    values.text("stack");
    stack->encode(values, python);
  };
  const auto written = RecordSpace{spare, spare + kCellBytes}.append(format::Tag::kFact, encode);
  if (written.empty()) return;
  copy_record(spare, written.size(), cells + static_cast<size_t>(kind) * kCellBytes);
  empty(spare);
}

}  // namespace

void reserve_endings() {
  writer = 0;
  const TraceLock lock;
  format::ChunkHeader* chunk =
      lock ? take_chunk(lock, format::ChunkKind::kCells, kCellBytes) : nullptr;
  cells = chunk == nullptr ? nullptr : RecordSpace::of(chunk).next;
}

void record_ending(EndingKind kind, const Registers& where, FillRecord fill,
                   FunctionRef<void(PythonStack&)> read_python) {
  // Static, as the stack may be all but used up.
  static constinit Stack stack;
  static constinit StackTrail trail;
  static constinit LocatedStack located;
  static constinit PythonStack python;
  const KeepErrno keep_errno;
  if (!this_process_is_traced() || cells == nullptr || !become_writer()) return;
  // First without the stack, in case another thread ends the process while it is being taken.
  write_cell(kind, fill);
  calibrate_clock(file_header());
  walk_stack(where, {}, stack, trail);
  located.locate(stack);
  write_cell(kind, fill, &located);
  read_python(python);
  if (python.depth != 0) write_cell(kind, fill, &located, python.frames());
  // Nothing follows a signal. Threads that would crash or exit after it wait for it to strike.
  if (kind != EndingKind::kSignal) writer = 0;
}

void record_raised(FillRecord fill, const PythonStack& traceback) {
  static constinit LocatedStack no_native_frames;
  const SignalsHeld signals_held;  // A handler could not record an ending while this thread writes.
  if (cells == nullptr || !become_writer()) return;
  write_cell(EndingKind::kRaised, fill, &no_native_frames, traceback.frames());
  writer = 0;
}

}  // namespace gputrace::record
