// Every process pays for this file, GPU or not, so it does next to nothing.
#include <unistd.h>

#include "preload/loader/import_sweep.h"
#include "preload/run_identity.h"
#include "preload/session.h"
#include "preload/settings.h"
#include "record/process/modules.h"
#include "record/process/next_function.h"
#include "record/process/system.h"

// NOLINTBEGIN(*-reserved-identifier,*-naming): these names are libc's and the sanitizer's.

// What pthread_atfork calls; the name itself needs libpthread on old systems.
extern "C" int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                 void* module);

// Otherwise a program built with AddressSanitizer refuses to start behind any preload.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

// NOLINTEND(*-reserved-identifier,*-naming)

namespace gputrace::preload {
namespace {

void before_fork() {
  const record::KeepErrno keep_errno;
  current_run();  // A child may outlive the ancestors that name its run.
  record::hold_modules_for_fork();
}

void after_fork_in_parent() { record::release_modules_after_fork(false); }

void after_fork_in_child() {
  const record::KeepErrno keep_errno;
  record::release_modules_after_fork(true);
  leave_parents_trace();
}

[[gnu::constructor]] void start_up() {
  const record::KeepErrno keep_errno;
  capture_settings();
  __register_atfork(before_fork, after_fork_in_parent, after_fork_in_child, nullptr);
  sweep_new_modules();
}

}  // namespace
}  // namespace gputrace::preload

extern "C" [[gnu::visibility("default")]] pid_t setsid() noexcept {
  const pid_t session = GPUTRACE_NEXT(setsid)();
  const gputrace::record::KeepErrno keep_errno;
  // A run that `gputrace run` has named needs no note: the name is in the environment.
  if (session > 0 && gputrace::preload::run_setting().empty())
    gputrace::preload::leave_session_note();
  return session;
}
