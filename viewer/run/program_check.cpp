#include "viewer/run/program_check.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <sstream>

#include "doctor/elf_file.h"
#include "text/strings.h"
#include "viewer/installation.h"

namespace gputrace::viewer {
namespace {

namespace fs = std::filesystem;

bool gains_privilege(const fs::path& program) {
  struct stat status{};
  if (stat(program.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0);
}

}  // namespace

std::optional<fs::path> find_program(const std::string& word) {
  std::error_code unreadable;
  if (contains(word, '/'))
    return fs::exists(word, unreadable) ? std::optional<fs::path>(word) : std::nullopt;
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path == nullptr ? "/usr/bin:/bin" : search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path candidate = fs::path(folder.empty() ? "." : folder) / word;
    if (fs::is_regular_file(candidate, unreadable) && access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return std::nullopt;
}

std::string why_preload_fails(const fs::path& program) {
  const auto target = doctor::read_elf(program);
  const auto library = doctor::read_elf(preload_path());
  if (!target || !library) return {};
  if (!target->has_architecture_of(*library)) {
    return std::string("it is for another architecture") +
           (target->word_class == ELFCLASS32 ? " (32-bit)" : "") + " than this libgputrace.so";
  }
  if (target->interpreter.empty() && !program.filename().string().starts_with("ld-"))
    return "it is fully static, so no library can be preloaded into it";
  return gains_privilege(program) ? "it is setuid, setgid or has capabilities, and the loader "
                                    "ignores LD_PRELOAD for those"
                                  : "";
}

}  // namespace gputrace::viewer
