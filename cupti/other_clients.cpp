#include "cupti/other_clients.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "record/process/modules.h"
#include "record/process/system.h"

namespace gputrace::cupti {
namespace {

using namespace record;
using namespace std::string_view_literals;

// One of CUPTI's names for its callbacks, which is still there when the symbols are stripped.
constexpr std::string_view kInData = "cudaThreadExit_v3020";
constexpr uint64_t kMostBytesSearched = uint64_t{64} << 20U;

constinit std::atomic<uint32_t> last_examined{0};

// The file is read, not its mapping, which would count against the program's memory.
class SectionSearch {
 public:
  bool finds(const char* path, std::string_view text) {
    const File file(path, O_RDONLY);
    ElfW(Ehdr) header{};
    if (!file || !read_at(file, 0, &header, sizeof header)) return false;
    const auto section = [&](size_t index) {
      ElfW(Shdr) found{};
      read_at(file, header.e_shoff + index * sizeof found, &found, sizeof found);
      return found;
    };
    const uint64_t names = section(header.e_shstrndx).sh_offset;
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const ElfW(Shdr) each = section(index);
      std::array<char, 9> name{};
      read_at(file, names + each.sh_name, name.data(), name.size() - 1);
      if (name.data() == ".rodata"sv && contains(file, each, text)) return true;
    }
    return false;
  }

 private:
  static bool read_at(const File& file, uint64_t offset, void* buffer, size_t size) {
    return syscall(SYS_lseek, file.descriptor(), static_cast<long>(offset), SEEK_SET) >= 0 &&
           syscall(SYS_read, file.descriptor(), buffer, size) == static_cast<long>(size);
  }

  bool contains(const File& file, const ElfW(Shdr) & section, std::string_view text) {
    const uint64_t size = std::min<uint64_t>(section.sh_size, kMostBytesSearched);
    for (uint64_t done = 0; done < size; done += block_.size() - text.size()) {
      const auto length = static_cast<size_t>(std::min<uint64_t>(block_.size(), size - done));
      if (!read_at(file, section.sh_offset + done, block_.data(), length)) return false;
      if (memmem(block_.data(), length, text.data(), text.size()) != nullptr) return true;
    }
    return false;
  }

  std::array<char, size_t{256} * 1024> block_;
};

// Its symbols prove nothing: TensorFlow and JAX define CUPTI's functions, as stubs that forward to
// the shared copy.
bool may_have_static_copy(const Module& module) {
  if (module.is_tracer() || is_gpu_module(module)) return false;
  bool opens_libraries = false;  // As CUPTI does, to reach the driver.
  bool uses_shared_copy = false;
  module.image().for_each_import([&](const Import& import) {
    opens_libraries = opens_libraries || import.name == "dlopen";
    uses_shared_copy = uses_shared_copy || import.name.starts_with("cupti");
  });
  return (opens_libraries || module.image().find_function("cuptiSubscribe")) && !uses_shared_copy;
}

}  // namespace

bool has_in_data(const char* path, std::string_view text) {
  const Mapped<SectionSearch> search;
  return search && search->finds(path, text);
}

std::string_view injected_tool() {
  std::string_view names =
      "CUDA_INJECTION64_PATH NSYS_PROFILING_SESSION_ID NV_COMPUTE_PROFILER_PERFWORKS_DIR "
      "NV_SANITIZER_INJECTION_PORT_BASE CUDA_ENABLE_COREDUMP_ON_EXCEPTION "
      "CUDA_ENABLE_USER_TRIGGERED_COREDUMP";
  while (!names.empty()) {
    const std::string_view name = take_until(names, ' ');
    if (!variable(name).empty() && !(name.starts_with("CUDA_ENABLE") && variable(name) == "0"))
      return name;
  }
  return {};
}

bool find_static_copy(Path& module_path) {
  for (;;) {
    bool is_possible = false;
    with_modules([&](Modules modules) {
      for (const Module& module : modules) {
        if (module.id <= last_examined || is_possible) continue;
        last_examined = module.id;
        is_possible = may_have_static_copy(module);
        module_path.clear() << (*module.loader_name == '\0' ? "/proc/self/exe"
                                                            : module.loader_name);
      }
    });
    if (!is_possible) return false;
    if (has_in_data(module_path.c_str(), kInData)) return true;
  }
}

}  // namespace gputrace::cupti
