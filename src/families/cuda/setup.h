#pragma once

#include "families/cuda/evidence.h"
#include "installation/compatibility.h"
#include "installation/library_copies.h"

// The driver, the libraries and the GPU of one process, from whatever its trace has: the recorder's
// facts, the names of files, or the answers that the program was given.
namespace gputrace::cuda {

struct Driver {
  std::optional<int> level;  // The newest CUDA release that it was made for.
  std::string build;         // Of its library: "450.80.02".
  std::string kernel_build;
  std::string path;

  // "the driver (450.80.02)"
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_too_old_for(const model::Toolkit& toolkit) const;
};

// Absent if there is no sign of one, or if it is the toolkit's stub.
std::optional<Driver> driver_of(const model::Model& model);

// A loaded library, and the toolkit that it was built with.
struct Component {
  model::LibraryCopy copy;
  std::optional<model::Toolkit> toolkit;
};

// The copy that served `call`, if that is one; otherwise the only copy that was loaded.
std::optional<Component> component_of(const model::Model& model, std::string_view stem,
                                      const read::Call* call = nullptr);
// For a call to a layered library, such as cuDNN.
std::optional<Component> library_of(const Case& c);

struct Gpu {
  int capability = 0;
  std::string text;  // "device 0 (GeForce RTX 2060) has compute capability 7.5 (Turing)"
};
std::optional<Gpu> gpu_of(const model::Model& model, const model::Operation* call);

// By the library's own table, and by that of its toolkit.
model::Fit fit_of(const Component& component, int capability);

bool starts_library(const Case& c);
// A failure of cuDNN or cuBLAS that says nothing of the arguments.
bool failed_within_library(const Case& c);
// A lack of memory, a fork or a faulted kernel makes such failures too.
bool has_plainer_cause(const Case& c);

// Sentences that clear the usual suspects, each after a full stop; empty where nothing is known.
std::string driver_is_fine(const model::Model& model);
std::string memory_is_fine(const Case& c);
std::string gpu_is_fine(const model::Model& model, const model::Operation* call);

// Worth knowing about a process in which nothing is blamed.
std::vector<std::string> installation_notes(const Outcome& outcome);

}  // namespace gputrace::cuda
