#pragma once

namespace gputrace::preload {

// A return from main reaches exit inside libc, where only an exit handler can see it.
void watch_exit();

}  // namespace gputrace::preload
