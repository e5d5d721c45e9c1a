#include "viewer/run/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

namespace gputrace::viewer {
namespace {

// Some may be closed already.
std::vector<int> open_descriptors() {
  std::vector<int> open = {STDIN_FILENO, STDOUT_FILENO};
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    open.push_back(std::stoi(entry.path().filename()));
  return open;
}

}  // namespace

void close_all_but(std::initializer_list<int> wanted) {
  for (const int descriptor : open_descriptors()) {
    if (std::ranges::count(wanted, descriptor) == 0) close(descriptor);
  }
}

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

void release_inherited_descriptors() {
  for (const int descriptor : open_descriptors()) {
    // Our own are all close-on-exec.
    const bool is_inherited = fcntl(descriptor, F_GETFD) == 0;
    struct stat status{};
    if (is_inherited && descriptor != STDERR_FILENO && fstat(descriptor, &status) == 0 &&
        !S_ISREG(status.st_mode))
      close(descriptor);
  }
  reserve_standard_descriptors();
}

}  // namespace gputrace::viewer
