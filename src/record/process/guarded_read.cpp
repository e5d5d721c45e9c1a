#include "record/process/guarded_read.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "record/process/machine.h"

// The first returns true, unless its load faults and the handler sends it on to the second.
extern "C" [[gnu::visibility("hidden")]] bool gputrace_touch(uintptr_t address);
extern "C" [[gnu::visibility("hidden")]] bool gputrace_touch_failed();
asm(".pushsection .text\n" GPUTRACE_PLAIN_CODE
    ".cfi_startproc\n"
    ".type gputrace_touch, %function\n"
    "gputrace_touch:\n" GPUTRACE_TOUCH_AND_RETURN_TRUE
    "gputrace_touch_failed:\n" GPUTRACE_RETURN_FALSE
    ".cfi_endproc\n"
    ".popsection");

namespace gputrace::record {
namespace {

constexpr uintptr_t kPageBytes = KnownPages::kPageBytes;

// A requeue of no waiters only reads the word. It needs no descriptor, and every sandbox allows it,
// which cannot be said of process_vm_readv.
bool kernel_can_read(uintptr_t page) {
  uint32_t unused = 0;
  return syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused, 0) >= 0 ||
         errno == EAGAIN;
}

}  // namespace

bool undo_failed_touch(ucontext_t& context) {
  const AddressRange touch{reinterpret_cast<uintptr_t>(gputrace_touch),
                           reinterpret_cast<uintptr_t>(gputrace_touch_failed)};
  if (!touch.contains(interrupted_registers(context).pc - 1)) return false;
  resume_at(context, touch.end);
  return true;
}

bool MemoryGuard::check_with_kernel(uintptr_t address, size_t size) {
  if (size == 0) return true;
  if (address + size < address) return false;
  for (uintptr_t page = address / kPageBytes; page <= (address + size - 1) / kPageBytes; ++page) {
    const bool was_readable =
        known_.has(page * kPageBytes) && faults_are_caught.load(std::memory_order_relaxed);
    if (was_readable && gputrace_touch(page * kPageBytes)) continue;
    if (!kernel_can_read(page * kPageBytes)) return false;
    known_.add(page * kPageBytes);
  }
  return true;
}

std::optional<std::string_view> MemoryGuard::text(uintptr_t address, size_t limit) {
  if (!readable(address, 1)) return std::nullopt;
  const char* characters = as_pointer<char>(address);
  size_t length = 0;
  while (length < limit && characters[length] != '\0') {
    ++length;
    if ((address + length) % kPageBytes == 0 && !readable(address + length, 1)) break;
  }
  return std::string_view(characters, length);
}

}  // namespace gputrace::record
