#include "record/store/trace.h"

#include <sys/mman.h>

#include "record/calls/kept_calls.h"
#include "record/calls/thread_log.h"
#include "record/process/clock.h"
#include "record/store/chunk_store.h"
#include "record/store/dictionary.h"
#include "record/store/endings.h"
#include "record/store/module_facts.h"
#include "record/store/stack_table.h"

namespace gputrace::record {
namespace {

constexpr int kWipeOnFork = 18;  // MADV_WIPEONFORK, which old headers lack and old kernels refuse.

constinit uint32_t last_epoch = 0;
constinit uint64_t traced_process = 0;

}  // namespace

int open_trace(const char* path, const Bounds& bounds) {
  if (live_epoch == nullptr) {
    void* page = map_memory(KnownPages::kPageBytes);
    if (page == nullptr) return ENOMEM;
    madvise(page, KnownPages::kPageBytes, kWipeOnFork);
    live_epoch = new (page) std::atomic<uint32_t>(0);
  }
  if (const int error = create_trace_file(path, bounds)) return error;
  traced_process = process_id();
  start_chunks();
  reserve_endings();
  return 0;
}

void start_recording() {
  calibrate_clock(file_header());
  live_epoch.load()->store(++last_epoch, std::memory_order_release);
}

void forget_trace() {
  // The fork may have caught another thread halfway through open_trace.
  if (live_epoch == nullptr) return;
  traced_process = 0;
  live_epoch.load()->store(0);
  TraceLock::reset_after_fork();
  forget_trace_file();
  forget_dictionary();
  forget_stacks();
  forget_chunks();
  forget_call_chunks();
  forget_kept_objects();
  forget_kept_failures();
  forget_kept_captures();
  forget_kept_collectives();
  forget_recorded_modules();
  forget_thread_logs();
}

bool this_process_is_traced() { return trace_epoch() != 0 && process_id() == traced_process; }

}  // namespace gputrace::record
