#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <tuple>

namespace gputrace::symbols {

// EM_CUDA, which the <elf.h> of glibc 2.17 lacks.
inline constexpr uint16_t kCudaMachine = 190;

// One architecture that a binary carries CUDA code for.
struct GpuTarget {
  bool is_ptx = false;
  uint32_t capability = 0;   // 86 for 8.6
  char suffix = '\0';        // 'a' for that GPU alone, 'f' for its family.
  uint32_t ptx_version = 0;  // 87 for PTX 8.7; zero for a cubin, or if it is not known.

  auto operator<=>(const GpuTarget& other) const {
    return std::tie(is_ptx, capability, suffix) <=>
           std::tie(other.is_ptx, other.capability, other.suffix);
  }
  bool operator==(const GpuTarget& other) const { return std::is_eq(*this <=> other); }
  // As nvcc spells it: sm_86, compute_90a.
  [[nodiscard]] std::string name() const;
};

// NVIDIA does not document the container, so this is best effort: what is not understood is
// skipped.
std::set<GpuTarget> gpu_targets_in(std::string_view fat_binaries);
// The file is a program, a library, an object or an archive; or what nvcc writes for -fatbin,
// -cubin or -ptx.
std::set<GpuTarget> gpu_targets_of_file(const std::filesystem::path& path);

}  // namespace gputrace::symbols
