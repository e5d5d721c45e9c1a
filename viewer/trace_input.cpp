#include "viewer/trace_input.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "read/run.h"
#include "report/terminal.h"
#include "share/zip_file.h"
#include "viewer/memory_cap.h"

namespace gputrace::viewer {

read::Run open_trace(const std::string& path) {
  cap_memory();
  const std::filesystem::path chosen =
      path.empty() ? read::default_trace() : std::filesystem::path(path);
  read::Run run =
      share::is_zip(chosen) ? share::open_zip(read::FileBytes(chosen)) : read::open_run(chosen);
  if (path.empty()) say("reading " + run.name);
  for (const std::string& warning : run.warnings) say("warning: " + warning);
  if (const uint64_t trimmed = run.trimmed_calls()) {
    say(fmt::format("warning: {} was trimmed when it was shared, and lacks {}.", run.name,
                    counted(trimmed, "routine call")));
  }
  return run;
}

void say(const std::string& message) {
  report::Terminal(stderr).add("gputrace: " + message).end_line();
}

void on_closed_pipe_exit_with(int status) {
  static volatile std::sig_atomic_t chosen = 0;
  chosen = status;
  std::signal(SIGPIPE, [](int /*unused*/) { _exit(chosen); });
}

void flush_output() {
  const bool failed = std::fflush(stdout) != 0 || std::ferror(stdout) != 0;
  if (failed && errno != EPIPE)
    throw std::runtime_error("cannot write the output. Is the disk full?");
  std::clearerr(stdout);
}

}  // namespace gputrace::viewer
