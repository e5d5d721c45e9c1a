#include "record/calls/thread_log.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <algorithm>

#include "record/process/clock.h"
#include "record/process/next_function.h"

namespace gputrace::record {
namespace {

// Outlasts the log, since a thread may make more calls from destructors that run after ours.
struct ThreadIdentity {
  uint32_t epoch = 0;
  uint32_t number = 0;
  uint64_t next_call = 0;
};

constinit thread_local ThreadIdentity identity;
constinit std::atomic<uint32_t> thread_count{0};
constexpr size_t kMostIdleLogs = 8;
constinit ThreadLog* idle_logs = nullptr;
constinit std::atomic<size_t> idle_count{0};
constinit pthread_key_t exit_key = 0;
constinit bool has_exit_key = false;

// The path of the program lies at the very top of the first thread's stack.
AddressRange first_thread_stack() {
  constexpr rlim_t kTrustedBytes = rlim_t{128} << 20U;  // The kernel maps nothing else this close.
  rlimit limit{};
  const uintptr_t top = getauxval(AT_EXECFN);
  if (top == 0 || getrlimit(RLIMIT_STACK, &limit) != 0) return {};
  return {top - static_cast<uintptr_t>(std::min(limit.rlim_cur, kTrustedBytes)), top};
}

AddressRange find_own_stack() {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  if (const AddressRange first = first_thread_stack(); first.contains(here)) return first;
  const auto get_attributes = GPUTRACE_NEXT(pthread_getattr_np);
  pthread_attr_t attributes;
  if (get_attributes == nullptr || get_attributes(pthread_self(), &attributes) != 0) return {};
  void* begin = nullptr;
  size_t size = 0;
  GPUTRACE_NEXT(pthread_attr_getstack)(&attributes, &begin, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(begin), reinterpret_cast<uintptr_t>(begin) + size};
}

void release_thread_log(void* /*unused*/) {
  const KeepErrno keep_errno;
  ThreadLog* log = own_log;
  if (log == nullptr || log->epoch != trace_epoch() || !log->signal_stack.withdraw()) return;
  identity.next_call = log->next_call;
  own_log = nullptr;
  const SignalsHeld signals_held;
  if (idle_count >= kMostIdleLogs && log->chunks.give_up()) {
    log->signal_stack.give_up();
    log->stacks.give_up();
    unmap_memory(log, sizeof *log);
  } else if (const TraceLock lock; lock) {
    ++idle_count;
    log->next_idle = idle_logs;
    idle_logs = log;
  }
}

ThreadLog* take_idle_log() {
  const TraceLock lock;
  if (!lock) return nullptr;
  // Before glibc 2.34, a program without libpthread has neither this function nor threads.
  const auto create_key = GPUTRACE_NEXT(pthread_key_create);
  if (!has_exit_key && create_key != nullptr)
    has_exit_key = create_key(&exit_key, release_thread_log) == 0;
  ThreadLog* log = idle_logs;
  if (log == nullptr) return nullptr;
  idle_logs = log->next_idle;
  --idle_count;
  return log;
}

}  // namespace

// If it does not fit, nothing else may go in the chunk.
void ThreadLog::write_thread_record() {
  const auto fill = [&](format::Encoder& values) {
    for (const uint64_t field : {uint64_t{number}, system_id, next_call, last_ticks})
      values.number(field);
  };
  if (chunks.space.append(format::Tag::kThread, fill).empty()) chunks.space.end = chunks.space.next;
}

bool ThreadLog::make_room(format::Tag tag, int attempt) {
  const SignalsHeld signals_held;
  const bool has_room = attempt == 0 ? chunks.make_room(tag != format::Tag::kEntry || depth != 0)
                                     : chunks.make_most_room();
  if (has_room) write_thread_record();
  return has_room;
}

void ThreadLog::start_afresh() {
  stacks.reset(own_stack);
  ++next_call;  // An entry may have been written and not yet counted.
  RecordSpace& space = chunks.space;
  if (space.next != space.end) {
    empty_cell(space.next);
    std::memset(space.next, 0, static_cast<size_t>(space.end - space.next));
  }
  chunks.outermost_entry = {};
  write_thread_record();
}

ThreadLog* start_thread_log() {
  const OwnSystemCalls own_calls;
  const uint32_t epoch = trace_epoch();
  ThreadLog* log = own_log != nullptr ? own_log : take_idle_log();
  // Fresh pages are zero, which is what the constructor would write, touching them all.
  if (log == nullptr) log = static_cast<ThreadLog*>(map_memory(sizeof(ThreadLog)));
  if (log == nullptr) return nullptr;
  if (log->epoch != epoch) log->chunks = {};
  if (identity.epoch != epoch) identity = {epoch, ++thread_count, 1};
  log->epoch = epoch;
  log->depth = 0;
  log->watch = {};
  log->number = identity.number;
  log->next_call = identity.next_call;
  log->system_id = thread_id();
  log->last_ticks = read_ticks();
  log->own_stack = find_own_stack();
  log->stacks.reset(log->own_stack);
  log->write_thread_record();
  own_log = log;
  log->signal_stack.offer();
  if (has_exit_key) GPUTRACE_NEXT(pthread_setspecific)(exit_key, log);
  return log;
}

void forget_thread_logs() {
  idle_logs = nullptr;
  idle_count = 0;
  thread_count = 0;
  forget_signal_stacks();
}

}  // namespace gputrace::record
