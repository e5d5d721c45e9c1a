#pragma once

#include "doctor/loader.h"
#include "installation/wheels.h"

// The GPU packages of a Python environment, found without running Python.
namespace gputrace::doctor {

struct Package {
  std::string folder;
  model::Wheel wheel;
  std::optional<model::Toolkit> toolkit;  // That it was built for.
  // The largest binary with CUDA code, or else that needs CUDA. It speaks for the package, since
  // the smaller ones are often for a few GPUs or for libraries that are optional.
  std::string binary;
  std::vector<std::string>
      library_folders;  // Of the wheels beside it, which it loads by their paths.

  // If not, it may be a folder that its owner built.
  [[nodiscard]] bool is_installed() const {
    return !wheel.version.empty() || folder_of(folder).ends_with("-packages");
  }
};

// The prefix of the environment whose interpreter this is; empty for any other file.
std::string environment_of(const std::string& file);

// Those that use CUDA. `folder` is an environment, its site-packages, or one package. Absent if it
// is none of these and holds no library.
std::optional<std::vector<Package>> packages_in(const std::string& folder);
// Those of the virtual or conda environment that the shell has activated.
std::vector<Package> active_packages();

}  // namespace gputrace::doctor
