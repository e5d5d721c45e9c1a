#include <unistd.h>

#include <cstdio>
#include <exception>

#include "viewer/command.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

int exit_status_of(int argc, char** argv) {
  try {
    const int status = run_command_line(argc, argv);
    flush_output();
    return status;
  } catch (const std::bad_alloc&) {
    on_closed_pipe_exit_with(kBadInput);
    say("out of memory. The trace may be damaged.");
  } catch (const std::exception& error) {
    on_closed_pipe_exit_with(kBadInput);
    say(error.what());
  }
  return kBadInput;
}

}  // namespace
}  // namespace gputrace::viewer

int main(int argc, char** argv) {
  const int status = gputrace::viewer::exit_status_of(argc, argv);
  std::fflush(nullptr);
  // A preloaded leak checker is meant for the traced program, and at exit() it could change this.
  _exit(status);
}
