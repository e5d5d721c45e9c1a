#pragma once

#include <initializer_list>

// A pipe's reader sees its end only when every copy is closed, so only the program may hold one.
namespace gputrace::viewer {

// For a helper process.
void close_all_but(std::initializer_list<int> wanted);

// Keeps what we open off a closed stdin, stdout or stderr. The program still finds those closed.
void reserve_standard_descriptors();

// Gives up the inherited pipes, sockets and devices, but for stderr. Files stay open, because
// closing one would release the caller's fcntl locks on it.
void release_inherited_descriptors();

}  // namespace gputrace::viewer
