#include <cstdio>

#include "viewer/command.h"
#include "viewer/installation.h"

namespace gputrace::viewer {
namespace {

int print_path() {
  std::puts(preloadable_path().c_str());
  return 0;
}

const Command kCommand(90, "path", "Print the library's path, for LD_PRELOAD",
                       "LD_PRELOAD=$(gputrace path) ./program", print_path);

}  // namespace
}  // namespace gputrace::viewer
