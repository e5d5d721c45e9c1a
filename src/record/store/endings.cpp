#include "record/store/endings.h"

#include <bit>

#include "record/calls/call.h"
#include "record/process/clock.h"

namespace gputrace::record {
namespace {

constexpr size_t kKindCount = static_cast<size_t>(EndingKind::kRaised) + 1;
// Enough for any ending without its texts, and for most stacks.
constexpr size_t kFirstCellBytes = 256;
constexpr size_t kLargestCellBytes = 8192;
constexpr int kLongestWait = 20'000;

// A record is written to the empty one before the other is emptied, so that a kill at any moment
// leaves the old record or the new.
struct CellPair {
  uint8_t* empty = nullptr;
  uint8_t* used = nullptr;
  size_t cell_bytes = 0;
};

constinit std::array<CellPair, kKindCount> cells{};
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

uint8_t* take_cells(size_t count, size_t cell_bytes) {
  const TraceLock lock;
  const size_t size_bytes = sizeof(format::ChunkHeader) + count * cell_bytes;
  const Chunk chunk = lock ? take_chunk(lock, size_bytes, Claim::kEssential) : Chunk();
  if (chunk) chunk.label(format::ChunkKind::kCells, cell_bytes);
  return chunk.space().next;
}

void replace(CellPair& pair, Bytes record) {
  uint8_t* old = pair.used;
  if (record.size() > pair.cell_bytes) {
    const size_t cell_bytes = std::bit_ceil(record.size());
    uint8_t* larger = take_cells(2, cell_bytes);
    if (larger == nullptr) return note_limit(format::Limit::kDictionary);
    pair = {larger, larger + cell_bytes, cell_bytes};
  }
  copy_record(record, pair.empty);
  empty_cell(old);
  std::swap(pair.empty, pair.used);
}

void write_cell(EndingKind kind, FillRecord fill, const LocatedStack* stack = nullptr,
                std::span<const PythonFrame> python = {}) {
  static constinit std::array<uint8_t, kLargestCellBytes> room{};
  const auto encode = [&](format::Encoder& values) {
    values.text(topic_of(kind));
    values.pair("ticks", read_ticks());
    values.pair("system_thread", thread_id());

    fill(values);
    if (stack == nullptr) return;
    values.text("stack");
    stack->encode(values, python);
  };
  RecordSpace space{room.data(), room.data() + room.size()};
  if (!space.append(format::Tag::kFact, encode).empty())
    replace(cells[static_cast<size_t>(kind)], {room.data(), space.next});
}

}  // namespace

void reserve_endings() {
  writer = 0;
  uint8_t* next = take_cells(2 * kKindCount, kFirstCellBytes);
  for (CellPair& pair : cells) {
    pair = {next, next + kFirstCellBytes, kFirstCellBytes};
    next += 2 * kFirstCellBytes;
  }
}

void record_ending(EndingKind kind, const Registers& where, FillRecord fill,
                   FunctionRef<void(PythonStack&)> read_python) {
  // Static, as the stack may be all but used up.
  static constinit Stack stack;
  static constinit StackTrail trail;
  static constinit LocatedStack located;
  static constinit PythonStack python;
  const KeepErrno keep_errno;
  bus_mask = BusMask::kUnknown;  // A handler runs with a mask of its own.
  const BusErrorsLetIn bus_errors;
  if (!this_process_is_traced() || !become_writer()) return;
  // A handler may have jumped out of the tracer long ago, and the stack then shows no sign of it.
  bool is_in_tracer = is_tracers_doing() && where.sp < tracer_frame;
  const auto fill_more = [&](format::Encoder& values) {
    fill(values);
    if (is_in_tracer) values.pair("in_tracer", 1);
  };
  // First without the stack, in case another thread ends the process while it is being taken.
  write_cell(kind, fill_more);
  calibrate_clock(file_header());
  walk_stack(where, {}, stack, trail);
  located.locate(stack);
  is_in_tracer = is_in_tracer && (located.depth() < stack.depth || stack.depth == kMostFrames);
  write_cell(kind, fill_more, &located);
  read_python(python);
  if (python.depth != 0) write_cell(kind, fill_more, &located, python.frames());
  // Nothing follows a signal. Threads that would crash or exit after it wait for it to strike.
  if (kind != EndingKind::kSignal) writer = 0;
}

void record_raised(FillRecord fill, const PythonStack& traceback) {
  static constinit LocatedStack no_native_frames;
  const SignalsHeld signals_held;  // A handler could not record an ending while this thread writes.
  if (!become_writer()) return;
  write_cell(EndingKind::kRaised, fill, &no_native_frames, traceback.frames());
  writer = 0;
}

}  // namespace gputrace::record
