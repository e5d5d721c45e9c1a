// A timer compares the kernel's count of our memory with the cap, which works under any allocator.
// RLIMIT_DATA would not do: it counts libdw's mappings of libraries, which run to gigabytes, and
// AddressSanitizer aborts when it is reached.
#include "viewer/memory_cap.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "format/byte_size.h"
#include "read/input_error.h"
#include "text/wording.h"
#include "viewer/command.h"
#include "viewer/run/signals.h"

namespace gputrace::viewer {
namespace {

constexpr uint64_t kDefaultCapBytes = uint64_t{2} << 30U;
// Of processor time, in which a process can fill some tens of MiB.
constexpr timeval kInterval{0, 10'000};

constinit uint64_t cap_bytes = 0;
constinit uint64_t bytes_at_start = 0;
constinit std::array<char, 256> message{};
void (*exit_at_cap)() = [] { _exit(kBadInput); };

// In memory or swapped out, and without mapped files. Safe in a signal handler.
uint64_t used_bytes() {
  static constinit std::array<char, 16384> buffer{};
  const int descriptor = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  const ssize_t size = ::read(descriptor, buffer.data(), buffer.size());
  close(descriptor);
  const std::string_view status(buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0)));
  const auto kib_of = [&](std::string_view key) {
    uint64_t kib = 0;
    const size_t digits = status.find_first_of("0123456789", status.find(key));
    if (digits != std::string_view::npos) std::from_chars(&status[digits], status.end(), kib);
    return kib;
  };
  // Linux before 4.5 counts the mapped files in.
  const uint64_t anonymous_kib = kib_of("\nRssAnon:");
  return ((anonymous_kib != 0 ? anonymous_kib : kib_of("\nVmRSS:")) + kib_of("\nVmSwap:")) * 1024;
}

void check_memory(int /*signal*/) {
  const int error = errno;
  if (std::max(used_bytes(), bytes_at_start) - bytes_at_start > cap_bytes) {
    const std::string_view text = message.data();
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    exit_at_cap();
  }
  errno = error;
}

}  // namespace

void cap_memory() {
  if (message.front() != '\0') return;
  const char* setting = std::getenv("GPUTRACE_VIEWER_MEMORY");
  const auto size =
      setting == nullptr || *setting == '\0' ? kDefaultCapBytes : format::parse_byte_size(setting);
  if (!size)
    throw read::InputError(
        fmt::format("GPUTRACE_VIEWER_MEMORY={} is not a size. Give one such as 8G.", setting));
  cap_bytes = *size;
  bytes_at_start = used_bytes();
  fmt::format_to_n(message.data(), message.size() - 1,
                   "gputrace: the trace needs more than {} of memory, so it may be damaged. If you "
                   "trust it, set GPUTRACE_VIEWER_MEMORY to allow more.\n",
                   rounded_bytes(cap_bytes));

  struct sigaction action{};
  action.sa_handler = check_memory;
  action.sa_flags = SA_RESTART;
  sigaddset(&action.sa_mask, SIGPIPE);  // A closed stderr must not change the exit status.
  sigaction(SIGPROF, &action, nullptr);
  set_blocked(SIG_UNBLOCK, SIGPROF);
  const itimerval timer{kInterval, {0, 1}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void on_memory_cap_call(void (*exit)()) { exit_at_cap = exit; }

}  // namespace gputrace::viewer
