#include "viewer/run/job_watch.h"

#include <utility>

#include "viewer/run/signals.h"

namespace gputrace::viewer {

JobWatch::JobWatch(pid_t run, pid_t program)
    : run_(run), program_(program), program_start_time_(stat_of(program).start_time) {}

void JobWatch::look() {
  const bool was_apart = std::exchange(was_apart_, false);
  if (stat_of(run_).state != 'T') return;
  const format::ProcessStat program = stat_of(program_);
  // This /proc may be that of another pid namespace.
  if (program.parent != static_cast<uint64_t>(run_)) return;
  // A first thread that has exited says nothing of the others.
  const bool is_unknown = program.state == 'Z' && program.thread_count > 1;
  if (is_unknown && stopped_together_) return;

  if (program.state == 'T' || program.state == 't') {
    stopped_together_ = true;
  } else if (!was_apart) {
    was_apart_ = true;  // A signal for both may have reached only one so far.
  } else if (stopped_together_) {
    kill(run_, SIGCONT);
  } else {
    kill(program_, SIGSTOP);
    if (stat_of(run_).state != 'T') kill(program_, SIGCONT);
  }
}

void JobWatch::kill_program() const {
  // Its pid may be another's by now.
  if (program_start_time_ != 0 && stat_of(program_).start_time == program_start_time_)
    kill(program_, SIGKILL);
}

}  // namespace gputrace::viewer
