#pragma once

#include <span>

#include "installation/compatibility.h"
#include "read/process.h"
#include "symbols/frame.h"

// What pip or conda installed. Its user cannot rebuild it, and can only choose another build.
namespace gputrace::model {

struct Wheel {
  std::string name;     // "cupy_cuda13x"
  std::string version;  // Empty if its metadata was not found.

  // From a title, as the recorder writes it.
  static Wheel named(std::string_view title);

  // "cupy_cuda13x 14.2.0"
  [[nodiscard]] std::string title() const;
  // As far as its name or version tells: cupy_cuda13x, 2.6.0+cu124.
  [[nodiscard]] std::optional<Toolkit> toolkit() const;
  // Whether it is the one that installs this package, or is a part of the same product.
  [[nodiscard]] bool provides(std::string_view package) const;
};

// The best match for a package among `installed`; failing that, one with only the package's name.
Wheel wheel_for(std::string_view package, std::span<const Wheel> installed);

// Those that a process used the GPU through, with the frameworks first.
std::vector<Wheel> wheels_in_use(const read::Process& process);

// Absent unless the process runs Python and the file was installed for it.
std::optional<Wheel> wheel_holding(const read::Process& process, std::string_view path);
// The one whose code made a call. NVIDIA's libraries only came with it.
std::optional<Wheel> wheel_on(const read::Process& process, const symbols::Frames& frames);

// "install a build of torch for CUDA 12, ...": one that suits whichever of these is known.
std::string which_build_to_install(const Wheel& wheel, std::optional<int> capability,
                                   std::optional<int> driver_level);

}  // namespace gputrace::model
