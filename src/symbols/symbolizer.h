#pragma once

#include <map>
#include <memory>
#include <set>

#include "read/call.h"
#include "read/process.h"
#include "symbols/frame.h"
#include "symbols/gpu_code.h"

namespace gputrace::symbols {

class Binary;

// Turns recorded stacks into functions and lines, using the binaries on this machine if they are
// the ones that ran. A shared trace carries its own symbols, and no file is opened for it.
class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;

  Frames frames(const read::Process& process, const read::Value& stack);
  Frames frames(const read::Call& call) { return frames(*call.process, call.stack()); }

  // What one return address stands for: a frame, and one more for each inlined call.
  const Frames& frames_at(const read::Process& process, const read::Module& module,
                          uint64_t offset);

  // The call site: the user's own frame, described; empty if there is no stack.
  std::string location(const read::Process& process, const read::Value& stack);
  std::string location(const read::Call& call) { return location(*call.process, call.stack()); }

  // The CUDA code in a module; none if its file is gone or has changed.
  std::set<GpuTarget> gpu_targets(const read::Process& process, const read::Module& module);

  // The same, but only from the cache; a vendor's library can take seconds to search.
  std::set<GpuTarget> known_gpu_targets(const read::Process& process, const read::Module& module);

  // The paths of binaries that were needed and have changed since the run.
  [[nodiscard]] const std::set<std::string>& rebuilt() const { return rebuilt_; }

 private:
  struct ModuleSymbols {
    std::unique_ptr<Binary> binary;
    std::map<uint64_t, Frames> frames;
    bool was_rebuilt = false;  // Only for a shared trace.
  };

  ModuleSymbols& symbols_of(const read::Process& process, const read::Module& module);
  void load_stored_symbols(const read::Process& process);

  std::map<std::pair<std::string, std::string>, ModuleSymbols> binaries_;  // By path and build id.
  std::map<const read::Module*, ModuleSymbols> stored_;
  std::map<const read::Module*, std::set<GpuTarget>> gpu_targets_;
  std::map<std::filesystem::path, std::set<GpuTarget>> scanned_files_;  // Processes share files.
  std::set<std::string> rebuilt_;
};

}  // namespace gputrace::symbols
