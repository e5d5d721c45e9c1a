#pragma once

namespace gputrace::viewer {

// Exits with the child's status, or dies of the same signal. It flushes nothing, and is safe in a
// signal handler.
[[noreturn]] void exit_like_child(int wait_status);

// From now on a crash of ours, or a new request to quit, cuts the report short and still ends as
// the child did.
void keep_exit_status(int wait_status);
[[noreturn]] void exit_with_kept_status();

}  // namespace gputrace::viewer
