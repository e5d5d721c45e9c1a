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
constinit ThreadLog* idle_logs = nullptr;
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
  if (const TraceLock lock; lock) {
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
  if (log != nullptr) idle_logs = log->next_idle;
  return log;
}

void give_up_chunk(const TraceLock& lock, ThreadLog& log) {
  if (log.chunk != nullptr) retire_chunk(lock, log.chunk, log.calls_in_chunk);
  log.chunk = nullptr;
  log.space = {};
  log.calls_in_chunk = 0;
}

}  // namespace

bool ThreadLog::write_thread_record() {
  return !space
              .append(format::Tag::kThread,
                      [&](format::Encoder& values) {
                        values.number(number);
                        values.number(system_id);
                        values.number(next_call);
                        values.number(last_ticks);
                      })
              .empty();
}

bool ThreadLog::switch_chunk() {
  const SignalsHeld signals_held;
  bool should_grow = false;
  {
    const TraceLock lock;
    if (!lock) return false;
    // Threads that have ended must not keep the file from those that go on.
    for (ThreadLog* idle = idle_logs; idle != nullptr && chunks_are_scarce(lock);
         idle = idle->next_idle)
      give_up_chunk(lock, *idle);
    give_up_chunk(lock, *this);
    chunk = take_chunk(lock, format::ChunkKind::kCalls);
    should_grow = should_grow_ahead(lock);
  }
  if (chunk != nullptr) space = RecordSpace::of(chunk);
  const bool is_written = write_thread_record();
  if (should_grow) grow_ahead();
  return is_written;
}

void ThreadLog::start_afresh() {
  stacks.reset(own_stack);
  ++next_call;  // An entry may have been written and not yet counted.
  space = {};
}

ThreadLog* start_thread_log() {
  const uint32_t epoch = trace_epoch();
  ThreadLog* log = own_log != nullptr ? own_log : take_idle_log();
  // Fresh pages are zero, which is what the constructor would write, touching them all.
  if (log == nullptr) log = static_cast<ThreadLog*>(map_memory(sizeof(ThreadLog)));
  if (log == nullptr) return nullptr;
  if (log->epoch != epoch) {
    log->chunk = nullptr;
    log->space = {};
    log->calls_in_chunk = 0;
  }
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
  if (!log->write_thread_record()) log->space = {};
  own_log = log;
  log->signal_stack.offer();
  if (has_exit_key) GPUTRACE_NEXT(pthread_setspecific)(exit_key, log);
  return log;
}

void forget_thread_logs() {
  idle_logs = nullptr;
  thread_count = 0;
}

}  // namespace gputrace::record
