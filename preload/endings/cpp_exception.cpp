// Reads what the Itanium C++ ABI lays out. Nothing here needs the runtime's symbols, which a
// program that has it linked in does not export.
#include "preload/endings/cpp_exception.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <ctime>

#include "record/process/modules.h"
#include "record/process/system.h"
#include "record/unwind/stack_walk.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr uintptr_t kWord = sizeof(void*);

template <class T = uintptr_t>
T at(uintptr_t address) {
  KnownPages pages;
  return MemoryGuard({}, pages).read<T>(address).value_or(0);
}

std::string_view text_at(uintptr_t address, size_t limit) {
  KnownPages pages;
  return MemoryGuard({}, pages).text(address, limit).value_or("");
}

std::string_view name_of(uintptr_t type) {
  const std::string_view name = text_at(at(type + kWord), sizeof(Thrown::type));
  return name.starts_with('*') ? after(name, 1) : name;  // The mark of a type local to its file.
}

struct Exception {
  uintptr_t type = 0;
  uintptr_t object = 0;
};

// The runtime's header ends with the unwinder's, which opens with the runtime's name.
Exception exception_at(uintptr_t header) {
  KnownPages pages;
  constexpr uintptr_t kLongestHeader = 12 * sizeof(uint64_t);
  if (header % kWord != 0 || !MemoryGuard({}, pages).readable(header, kLongestHeader + 8))
    return {};
  for (uintptr_t offset = 8 * kWord; offset <= kLongestHeader; offset += kWord) {
    auto name = load<uint64_t>(header + offset);
#if defined(__arm__)
    name = __builtin_bswap64(name);
#endif
    const bool is_gnu = name >> 8U == 0x474e5543432b2b;   // "GNUCC++"
    const bool is_llvm = name >> 8U == 0x434c4e47432b2b;  // "CLNGC++"
    if (!is_gnu && !is_llvm) continue;
    const uintptr_t header_bytes = offset + sizeof(_Unwind_Exception);
    const uintptr_t padding = is_llvm && kWord == 8 ? kWord : 0;
    const bool is_rethrown_pointer = (name & 0xffU) == 1;
    const uintptr_t object = is_rethrown_pointer ? at(header + padding) : header + header_bytes;
    return {at(object - header_bytes + 2 * padding), object};
  }
  return {};
}

// The runtime keeps the exception that is being handled in a thread-local variable.
Exception search_thread_storage(const Module& runtime) {
  struct Search {
    const Module& module;
    uintptr_t storage;
  } search{runtime, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        auto& [module, storage] = *static_cast<Search*>(data);
        if (info->dlpi_phdr != module.segments.data()) return 0;
        storage = reinterpret_cast<uintptr_t>(info->dlpi_tls_data);
        return 1;
      },
      &search);
  const ElfW(Phdr)* segment = runtime.segment(PT_TLS);
  if (segment == nullptr || search.storage == 0) return {};
  const uintptr_t size = std::min<uintptr_t>(segment->p_memsz, uintptr_t{1} << 20U);
  for (uintptr_t offset = 0; offset + kWord <= size; offset += kWord) {
    const auto word = load<uintptr_t>(search.storage + offset);
    if (word < KnownPages::kPageBytes) continue;
    if (const Exception found = exception_at(word); found.type != 0) return found;
  }
  return {};
}

// The object as a std::exception, or zero if it is none.
uintptr_t as_standard_exception(const Exception& exception, int depth = 0) {
  const auto [type, object] = exception;
  if (name_of(type) == "St9exception") return object;
  if (depth == 16) return 0;
  const std::string_view kind = name_of(at(at(type) - kWord));
  if (kind == "N10__cxxabiv120__si_class_type_infoE")
    return as_standard_exception({at(type + 2 * kWord), object}, depth + 1);
  if (kind != "N10__cxxabiv121__vmi_class_type_infoE") return 0;
  const uint32_t base_count = std::min(at<uint32_t>(type + 2 * kWord + 4), 16U);
  for (uintptr_t index = 0; index < base_count; ++index) {
    const uintptr_t base = type + 2 * kWord + 8 + index * 2 * kWord;
    const auto offset_and_flags = at<intptr_t>(base + kWord);
    auto offset = static_cast<uintptr_t>(offset_and_flags >> 8);
    if (const bool is_virtual = (offset_and_flags & 1) != 0; is_virtual)
      offset = at(at(object) + offset);
    if (const uintptr_t found = as_standard_exception({at(base), object + offset}, depth + 1))
      return found;
  }
  return 0;
}

using What = const char*(uintptr_t object);

void close_all_descriptors() {
  constexpr long kCloseRange = 436;
  if (syscall(kCloseRange, 0, ~0U, 0) == 0) return;
  for (int descriptor = 0; descriptor < 4096; ++descriptor) syscall(SYS_close, descriptor);
}

// The program's own what() may print, crash or hang, so it runs in a copy of the process that has
// no descriptors and sends no SIGCHLD.
void call_what_in_child(What* what, uintptr_t object, decltype(Thrown::text)& text) {
  constexpr uint64_t kTimeoutNs = 2'000'000'000;
  void* memory =
      mmap(nullptr, sizeof text, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  auto& answer = *new (memory) decltype(Thrown::text);
  const SignalsHeld signals_held;
  const long child = syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_all_descriptors();
    answer << text_at(reinterpret_cast<uintptr_t>(what(object)), sizeof text);
    syscall(SYS_exit_group, 0);
  }
  const uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + kTimeoutNs;
  while (child > 0 && syscall(SYS_wait4, child, nullptr, WNOHANG | __WALL, nullptr) == 0) {
    if (clock_ns(CLOCK_MONOTONIC) > deadline_ns) syscall(SYS_kill, child, SIGKILL);
    sleep_briefly();
  }
  text << answer.view();
  munmap(memory, sizeof text);
}

struct FoundException {
  Exception exception;
  bool is_uncaught = false;
  AddressRange shared_runtime;
};

FoundException look_for_exception(Modules modules, const Stack& stack, bool aborts) {
  const Module* caller = module_at(modules, stack.frames().front() - 1);
  for (const Module& module : modules) {
    const Definition terminate = module.image().find_function("_ZSt9terminatev");
    const bool is_runtime = terminate && (module.image().soname().starts_with("libstdc++") ||
                                          module.image().soname().starts_with("libc++"));
    const bool terminates = std::ranges::any_of(stack.frames(), [&](uintptr_t address) {
      return address - 1 - terminate.address < terminate.size_bytes;
    });
    const bool calls_abort = aborts && &module == caller;
    if (!terminates && !calls_abort) continue;
    if (const Exception found = search_thread_storage(module); found.type != 0)
      return {found, terminates || is_runtime, is_runtime ? module.range : AddressRange{}};
  }
  return {};
}

}  // namespace

CppException find_cpp_exception(const Registers& caller, bool aborts, Thrown& thrown) {
  const Mapped<std::pair<Stack, StackTrail>> walk;
  if (!walk) return CppException::kNone;
  walk_stack(caller, {}, walk->first, walk->second);
  FoundException seen;
  with_modules([&](Modules modules) { seen = look_for_exception(modules, walk->first, aborts); });
  if (seen.exception.type == 0) return CppException::kNone;

  thrown.type << name_of(seen.exception.type);
  if (thrown.type.view() == "PKc" || thrown.type.view() == "Pc") {
    thrown.text << text_at(at(seen.exception.object), sizeof thrown.text);
  } else if (const uintptr_t object = as_standard_exception(seen.exception)) {
    const uintptr_t what = at(at(object) + 2 * kWord);  // It follows the two destructors.
    if (seen.shared_runtime.contains(what)) {
      thrown.text << text_at(reinterpret_cast<uintptr_t>(reinterpret_cast<What*>(what)(object)),
                             sizeof thrown.text);
    } else {
      call_what_in_child(reinterpret_cast<What*>(what), object, thrown.text);
    }
  }
  return seen.is_uncaught ? CppException::kUncaught : CppException::kInFlight;
}

}  // namespace gputrace::preload
