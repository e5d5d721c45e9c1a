// A program that gives up its rights may be unable to open its trace again, so room is mapped
// first.
#include <sys/prctl.h>

#include "preload/detour.h"
#include "record/calls/call.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr uintptr_t kSetNoNewPrivileges = 38;  // Newer than the headers of glibc 2.17.

void prepare_for_confinement(bool may_be_filtered = false) {
  const KeepErrno keep_errno;
  if (inside_tracer || trace_epoch() == 0 || !this_process_is_traced()) return;
  const InsideTracer inside;
  // The first filter may already forbid it.
  if (!file_header().is(format::State::kMayBeFiltered)) reserve_chunks();
  if (may_be_filtered) note_state(format::State::kMayBeFiltered);
}

}  // namespace

#define GPUTRACE_CONFINING_HOOK(name) \
  GPUTRACE_BEFORE(name) {             \
    prepare_for_confinement();        \
    return GPUTRACE_CONTINUE(name);   \
  }

GPUTRACE_CONFINING_HOOK(setuid)
GPUTRACE_CONFINING_HOOK(seteuid)
GPUTRACE_CONFINING_HOOK(setreuid)
GPUTRACE_CONFINING_HOOK(setresuid)
GPUTRACE_CONFINING_HOOK(chroot)

// Both seccomp and Landlock want the first of these before they confine a process.
GPUTRACE_BEFORE(prctl) {
  const auto option = static_cast<uint32_t>(arguments[0]);
  if (option == kSetNoNewPrivileges || option == PR_SET_SECCOMP) prepare_for_confinement(true);
  return GPUTRACE_CONTINUE(prctl);
}

}  // namespace gputrace::preload
