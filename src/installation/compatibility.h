#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/gpu_code.h"

// Which drivers, toolkits, cuDNN releases and GPUs go together. A level is a CUDA release as its
// API gives it (10020 for 10.2); a capability is a GPU's, as nvcc writes it (86 for 8.6).
namespace gputrace::model {

// "10.2.89" gives {10, 2, 89}. It stops at the first part that is no number.
std::vector<int> version_numbers(std::string_view version);
// Whether they agree as far as both go.
bool versions_agree(std::string_view one, std::string_view other);

std::optional<int> level_of(std::string_view version);
std::string level_text(int level);
// "compute capability 8.6 (Ampere)"
std::string describe_capability(int capability);
std::string capability_text(int capability);
// Takes 8.6, 86, sm_86, compute_90a, 8.6+PTX and the like.
std::optional<int> parse_capability(std::string_view text);

// The releases that a library may be from; one soname often spans several.
struct Toolkit {
  int oldest = 0;
  int newest = 0;

  static Toolkit of_major(int major);

  [[nodiscard]] bool overlaps(const Toolkit& other) const {
    return oldest <= other.newest && other.oldest <= newest;
  }
  // "10.2", "10.1 or 10.2", "12.x"
  [[nodiscard]] std::string text() const;
};

// Known for the runtime, cuBLAS and cuBLASLt. `stem` is as "libcudart".
std::optional<Toolkit> toolkit_of(std::string_view stem, std::string_view version);
// The release whose compiler writes this version of PTX.
std::optional<int> level_of_ptx(uint32_t ptx_version);

// The level of a driver build such as "450.80.02".
std::optional<int> level_of_driver(std::string_view build);
// From 11 on, a toolkit runs on any driver of its major release.
int lowest_driver_level(int toolkit_level);
// "a driver for CUDA 10.2 (440.33 or newer)"
std::string driver_for(int level);

// "L4T 35.4.1", from the first line of a Jetson's /etc/nv_tegra_release.
std::string l4t_text(std::string_view release_line);

struct Architecture {
  int capability;
  std::string_view name;
  int first_level;
  int last_level;  // Zero while the newest toolkit still has it.
  bool is_tegra = false;
};

// Null for a GPU that the tables do not know.
const Architecture* architecture_of(int capability);

enum class Fit { kFits, kGpuIsNewer, kGpuIsOlder, kUnknown };

Fit toolkit_fit(const Toolkit& toolkit, int capability);

struct CudnnFit {
  Fit fit = Fit::kUnknown;
  int oldest = 0;  // The capabilities that the release supports.
  int newest = 0;
  std::string_view last_to_support = {};  // For a GPU that is older: a release that still has it.
};
CudnnFit cudnn_fit(std::string_view version, int capability);

struct CodeFit {
  // kUnpromised is a cubin of the same major, where NVIDIA makes no promise for Tegra.
  enum class Kind { kCubin, kPtx, kUnpromised, kNone };

  Kind kind = Kind::kNone;
  symbols::GpuTarget target = {};
};
// The code that the driver would choose.
CodeFit code_fit(const std::set<symbols::GpuTarget>& targets, int capability);
// "sm_75, sm_80 and compute_80"
std::string targets_text(const std::set<symbols::GpuTarget>& targets);
// "rebuild with nvcc -gencode arch=compute_86,code=sm_86, which takes CUDA 11.1 or newer"
std::string how_to_build_for(int capability);

}  // namespace gputrace::model
