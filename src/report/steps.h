#pragma once

#include <functional>

#include "model/activity.h"
#include "model/memory.h"
#include "read/run.h"
#include "symbols/symbolizer.h"

// A run as the page, the totals and the exported timeline all see it.
namespace gputrace::report {

// A CUDA stream or an OpenCL queue, as the calls name it.
struct Stream {
  const read::Process* process = nullptr;
  bool is_opencl = false;
  uint64_t handle = 0;

  auto operator<=>(const Stream&) const = default;
  // "stream 0x55d0c0de"
  [[nodiscard]] std::string name() const;
};

// A call, and the work that it asks of a device. Work is told once: by cudaMemcpy, and not again
// by the cuMemcpy inside it.
struct Step {
  const model::Operation& call;
  const model::Model& model;  // As it stood just before.
  bool launches = false;
  std::optional<model::Transfer> transfer = {};
  std::optional<Stream> stream = {};  // Where that work was sent.
};

void for_each_step(const read::Run& run, const std::function<void(const Step&)>& visit);

inline constexpr std::string_view kUnnamedKernel = "(name not known)";

// Remembers what is slow to work out and comes up millions of times.
class Names {
 public:
  explicit Names(symbols::Symbolizer& symbols) : symbols_(symbols) {}

  const std::string& location(const read::Call& call);
  // Demangled, without its parameters.
  const std::string& kernel(std::string_view symbol);
  // A kernel's name, "copy" or "memset".
  std::string_view work(const model::Activity& activity);

 private:
  symbols::Symbolizer& symbols_;
  std::map<std::pair<const read::Process*, std::string_view>, std::string> places_;
  std::map<std::string, std::string, std::less<>> kernels_;
};

// When a process was last known to be alive, which is how long a call that never returned lasted.
uint64_t last_moment_ns(const read::Run& run, const read::Process& process);

}  // namespace gputrace::report
