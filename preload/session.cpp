#include "preload/session.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "format/untraced_notice.h"
#include "preload/deep/deep.h"
#include "preload/endings/exit_hooks.h"
#include "preload/endings/signal_watch.h"
#include "preload/facts/environment_facts.h"
#include "preload/facts/load_facts.h"
#include "preload/hooks/hooks.h"
#include "preload/hooks/uploads.h"
#include "preload/python/interpreter.h"
#include "preload/run_identity.h"
#include "preload/settings.h"
#include "record/store/dictionary.h"
#include "record/store/module_facts.h"
#include "record/store/trace.h"

namespace gputrace::preload {
namespace {

using namespace record;

enum class State { kClosed, kOpening, kOpen, kFailed };

constexpr int kLongestWait = 100'000;
constexpr uint64_t kMostImages = 10'000;

constinit std::atomic<State> state{State::kClosed};
constinit uint64_t traced_process = 0;
constinit uint64_t traced_parent = 0;

int make_folders(std::string_view folder, Path& scratch) {
  int error = 0;
  for (size_t end = 1; end <= folder.size(); ++end) {
    if (end < folder.size() && folder[end] != '/') continue;
    const bool made =
        syscall(SYS_mkdirat, AT_FDCWD, (scratch.clear() << first(folder, end)).c_str(), 0777) == 0;
    if (!made && errno != EEXIST && error == 0) error = errno;
    if (error != 0 && path_exists(scratch.c_str())) error = 0;
  }
  return error;
}

// A pid may be taken by an earlier run, or by this process before an exec.
int open_new_file(std::string_view folder, Path& path) {
  if (const int error = make_folders(folder, path)) return error;
  utsname system{};
  uname(&system);
  for (char& c : system.nodename) c = c == '/' ? '_' : c;
  int error = EEXIST;
  for (uint64_t image = 1; error == EEXIST && image < kMostImages; ++image) {
    path.clear() << folder << "/" << system.nodename << "-" << process_id();
    if (image > 1) path << "-" << image;
    path << format::kFileExtension;
    error = path.overflowed() ? ENAMETOOLONG : open_trace(path.c_str(), size_bounds());
  }
  return error;
}

void tell_run(int error) {
  // That is how a seccomp filter refuses, and it may kill for a socket.
  if (run_setting().empty() || error == EPERM || error == ENOSYS) return;
  const long socket = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (socket < 0) return;
  const format::UntracedNotice notice{static_cast<int32_t>(process_id()), error};
  const sockaddr_un address = format::notice_address(run_setting());
  syscall(SYS_sendto, socket, &notice, sizeof notice, MSG_DONTWAIT | MSG_NOSIGNAL, &address,
          sizeof address);
  syscall(SYS_close, socket);
}

bool open_session() {
  static constinit Path path;
  const Run& run = current_run();
  if (const int error = open_new_file(run.folder.view(), path)) {
    note_untraced_child();
    tell_run(error);
    warn({"cannot write a trace in ", run.folder.view(), ": ", describe_errno(error),
          ". The program runs untraced; set GPUTRACE_OUTPUT to another folder."});
    return false;
  }
  traced_process = process_id();
  record_process(run, traced_parent);
  record_environment();
  deep::is_on = deep_setting();
  uploads::is_on = keep_data_setting();
  add_fact("settings", [sync = sync_setting(), cupti = cupti_setting()](format::Encoder& values) {
    values.pair("sync", sync ? 1 : 0);
    values.pair("cupti", cupti ? 1 : 0);
    if (deep::is_on) values.pair("deep", 1U);
    if (uploads::is_on) values.pair("keep_data", 1U);
  });
  record_modules();
  python::look_for_interpreter();
  start_recording();
  record_early_unwrapped();
  watch_exit();
  watch_signals();
  return true;
}

}  // namespace

uint32_t ensure_trace() {
  // Open, and yet no epoch: the kernel wiped it in a fork that ran no handlers.
  if (state == State::kOpen && trace_epoch() == 0) leave_parents_trace();
  if (State closed = State::kClosed; state.compare_exchange_strong(closed, State::kOpening)) {
    state = open_session() ? State::kOpen : State::kFailed;
  }
  for (int wait = 0; state == State::kOpening && trace_epoch() == 0 && wait < kLongestWait; ++wait)
    sleep_briefly();
  return trace_epoch();
}

void leave_parents_trace() {
  // The parent has already said why it could not record.
  if (state == State::kClosed || state == State::kFailed) return;
  traced_parent = traced_process;
  forget_trace();
  forget_hooks();
  forget_load_facts();
  state = State::kClosed;
}

}  // namespace gputrace::preload
