#include "read/file_bytes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "read/input_error.h"

namespace gputrace::read {
namespace {

constexpr long kTraceFsMagic = 0x74726163;  // Newer than the headers of glibc 2.17.

// The kernel's own files pass for regular ones, but reading /proc/kmsg blocks and empties a log.
bool is_made_by_kernel(const std::filesystem::path& path) {
  constexpr std::array<uint32_t, 4> kSystems = {PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC,
                                                kTraceFsMagic};
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(kSystems, static_cast<uint32_t>(system.f_type)) != 0;
}

}  // namespace

int open_regular_file(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return -1;
  if (!S_ISREG(status.st_mode) || is_made_by_kernel(path)) {
    errno = EINVAL;
    return -1;
  }
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

FileBytes::FileBytes(const std::filesystem::path& path) : name_(path) { map(); }

void FileBytes::catch_up() {
  if (mapped_) map();
}

void FileBytes::map() {
  const int descriptor = open_regular_file(name_);
  if (descriptor < 0) {
    const std::string reason =
        errno == EINVAL ? "it is not a regular file" : std::generic_category().message(errno);
    throw InputError("cannot read " + name_ + ": " + reason + ".");
  }
  const auto size = static_cast<size_t>(std::max<off_t>(0, lseek(descriptor, 0, SEEK_END)));
  const void* memory = size == 0 ? "" : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  if (memory == MAP_FAILED) {
    throw InputError("cannot map " + name_ + ": " + std::generic_category().message(error) +
                     ". Copy it to a local disk.");
  }
  if (mapped_) munmap(const_cast<char*>(view_.data()), view_.size());
  mapped_ = size != 0;
  view_ = {static_cast<const char*>(memory), size};
}

FileBytes::FileBytes(std::string name, std::string contents)
    : name_(std::move(name)), owned_(std::move(contents)), view_(owned_) {}

FileBytes::~FileBytes() {
  if (mapped_) munmap(const_cast<char*>(view_.data()), view_.size());
}

void FileBytes::note_progress(size_t size_bytes) const {
  constexpr size_t kMostResidentBytes = size_t{8} << 20U;
  touched_bytes_ += size_bytes;
  if (touched_bytes_ >= kMostResidentBytes) release_pages();
}

void FileBytes::release_pages() const {
  if (mapped_) madvise(const_cast<char*>(view_.data()), view_.size(), MADV_DONTNEED);
  touched_bytes_ = 0;
}

}  // namespace gputrace::read
