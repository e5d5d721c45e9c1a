#include "viewer/installation.h"

#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "read/input_error.h"

namespace gputrace::viewer {

namespace fs = std::filesystem;

fs::path preload_path() {
  // Under `ld.so PROGRAM`, the kernel takes the loader for the program.
  const fs::path self = getauxval(AT_BASE) != 0 ? fs::read_symlink("/proc/self/exe")
                                                : fs::canonical(program_invocation_name);
  fs::path library = self.parent_path().parent_path() / "lib" / "libgputrace.so";
  if (!fs::exists(library))
    throw read::InputError(
        fmt::format("cannot find {}. It must stay in lib/, beside the bin/ that holds gputrace.",
                    library.string()));
  return library;
}

fs::path preloadable_path() {
  fs::path library = preload_path();
  if (library.string().find_first_of(" :") == std::string::npos) return library;

  // The link stays, since a daemon may start programs long after the viewer exits.
  const fs::path folder =
      fmt::format("/tmp/gputrace-link-{}-{:x}", geteuid(), fs::hash_value(library));
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  // In a folder that someone else can write, the link would let them run code as this user.
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & 022U) != 0) {
    throw read::InputError(
        fmt::format("LD_PRELOAD cannot hold the path {}, and {} is not a private folder for a link "
                    "to it. Remove that, or move gputrace.",
                    library.string(), folder.string()));
  }
  std::error_code already_there;
  fs::create_symlink(library, folder / library.filename(), already_there);
  return folder / library.filename();
}

}  // namespace gputrace::viewer
