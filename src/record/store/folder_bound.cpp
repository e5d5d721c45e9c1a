#include "record/store/folder_bound.h"

#include <sys/file.h>
#include <sys/utsname.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "record/process/folder_listing.h"

namespace gputrace::record {
namespace {

using format::State;

// A process always gets this much, or its failure could not be recorded.
constexpr uint64_t kAssuredBytes = uint64_t{1} << 20U;
// Each claim lists the folder, so a growing file asks for more than it needs.
constexpr uint64_t kLargestStepBytes = uint64_t{4} << 20U;
constexpr int kLongestWait = 40'000;

// A process that is over, and whose file may go.
struct Finished {
  // Healthy ones go first, from the oldest. The rest go from the newest, since the first to fail is
  // the likeliest cause.
  std::pair<bool, uint64_t> turn;
  uint64_t size_bytes;
  uint32_t given_up;
  FixedText<128> name;

  [[nodiscard]] bool is_healthy() const { return !turn.first; }
};

// Too large for a small thread's stack.
class Folder {
 public:
  Path path;
  uint64_t total_bytes = 0;

  // Adds up the files, and finds those that are the first to go.
  std::span<const Finished> survey() {
    total_bytes = count_ = 0;
    uname(&system_);
    listing_.for_each_file(path.c_str(), [&](std::string_view name) {
      if (name.ends_with(format::kFileExtension)) examine(name);
    });
    const std::span found(first_.data(), count_);
    std::ranges::sort_heap(found, {}, &Finished::turn);
    return found;
  }

  bool remove(const Finished& finished) {
    if (syscall(SYS_unlinkat, AT_FDCWD, path_of(finished.name.view()), 0) != 0) return false;
    total_bytes -= finished.size_bytes;
    return true;
  }

 private:
  const char* path_of(std::string_view name) {
    return (file_.clear() << path.view() << "/" << name).c_str();
  }

  // A killed process leaves no mark, and one that has called exit may yet crash. Only its own host
  // can tell that it is gone.
  [[nodiscard]] bool is_over(std::string_view name, const format::FileHeader& header) const {
    const std::string_view host = system_.nodename;
    const auto pid = static_cast<pid_t>(leading_number(after(name, host.size() + 1)));
    const bool is_local =
        name.starts_with(host) && after(name, host.size()).starts_with('-') && pid > 0;
    return is_local ? syscall(SYS_kill, pid, 0) != 0 && errno == ESRCH
                    : header.is(State::kHasEnded);
  }

  void examine(std::string_view name) {
    const File file(path_of(name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (!file) return;
    format::FileHeader header{};
    const bool is_ours = syscall(SYS_read, file.descriptor(), &header, sizeof header) > 0 &&
                         header.magic == format::kMagic && header.version == format::kVersion;
    const uint64_t size_bytes = file.size_bytes();
    total_bytes += size_bytes;
    if (!is_ours || !is_over(name, header)) return;
    const bool is_healthy = header.is(State::kHasEnded) && !header.is(State::kHasFailed);
    Finished found{{!is_healthy, is_healthy ? header.start_unix_ns : ~header.start_unix_ns},
                   size_bytes,
                   header.given_up_processes,
                   {}};
    if ((found.name << name).overflowed()) return;
    first_[count_++] = found;
    std::ranges::push_heap(std::span(first_.data(), count_), {}, &Finished::turn);
    if (count_ < first_.size()) return;
    std::ranges::pop_heap(first_, {}, &Finished::turn);
    --count_;
  }

  FolderListing listing_;
  Path file_;
  utsname system_{};
  size_t count_ = 0;
  std::array<Finished, 256> first_{};
};

// Its holder may be stopped, and then the bound is only nearly kept.
void take_lock(const File& folder) {
  for (int wait = 0; wait < kLongestWait; ++wait) {
    if (syscall(SYS_flock, folder.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
      return;
    sleep_briefly();
  }
}

}  // namespace

FolderClaim::FolderClaim(std::string_view file, const Bounds& bounds, uint64_t present_bytes,
                         uint64_t needed_bytes) {
  const bool is_assured = needed_bytes <= kAssuredBytes;
  const uint64_t step_bytes =
      std::min({present_bytes, kLargestStepBytes, bounds.folder_bytes / 16});
  const uint64_t wanted_bytes = std::max(
      needed_bytes,
      std::min(present_bytes + step_bytes, is_assured ? kAssuredBytes : bounds.file_bytes));
  if (is_assured) size_bytes_ = wanted_bytes;
  const Mapped<Folder> folder;
  if (!folder) return;
  folder_.emplace((folder->path << first(file, file.rfind('/'))).c_str(), O_RDONLY | O_DIRECTORY);
  take_lock(*folder_);

  // The last quarter is left for processes that are yet to start.
  const uint64_t most_bytes = is_assured ? bounds.folder_bytes : bounds.folder_bytes / 4 * 3;
  const auto fits = [&] {
    return folder->total_bytes + wanted_bytes <= most_bytes + present_bytes;
  };
  for (bool removed_any = true; std::exchange(removed_any, false);) {
    for (const Finished& finished : folder->survey()) {
      // Older calls of a live process are worth less than another's failure.
      if (fits() || !(finished.is_healthy() || is_assured)) break;
      if (!folder->remove(finished)) continue;
      given_up_ += 1 + finished.given_up;
      removed_any = !fits();
    }
  }
  if (fits()) size_bytes_ = wanted_bytes;
}

// Closing is not enough: a child that was forked meanwhile shares the lock.
FolderClaim::~FolderClaim() {
  if (folder_) syscall(SYS_flock, folder_->descriptor(), LOCK_UN);
}

}  // namespace gputrace::record
