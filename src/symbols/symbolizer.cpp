#include "symbols/symbolizer.h"

#include <sys/stat.h>

#include "symbols/binary.h"
#include "symbols/python_frames.h"
#include "symbols/sysroot.h"

namespace gputrace::symbols {
namespace {

constexpr size_t kMostInlinedFrames = 64;

bool was_written_after(const std::string& path, uint64_t time_ns) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 &&
         static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                 static_cast<uint64_t>(status.st_mtim.tv_nsec) >
             time_ns;
}

}  // namespace

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

void Symbolizer::load_stored_symbols(const read::Process& process) {
  for (const auto& [id, module] : process.modules()) stored_[&module];
  for (const read::Value& fact : process.facts("shared_frame")) {
    const read::Module* module = process.module(fact["module"].number());
    if (module == nullptr) continue;
    const uint64_t offset = fact["offset"].number();
    Frames& frames = stored_[module].frames[offset];
    if (frames.size() == kMostInlinedFrames) continue;
    Frame& frame = frames.emplace_back();
    frame.function = fact["function"].text().substr(0, kLongestName);
    frame.file = fact["file"].text().substr(0, kLongestName);
    frame.line = static_cast<int>(fact["line"].number());
    frame.module = module->path.substr(0, kLongestName);
    frame.offset = offset;
    frame.inlined = fact["inlined"].number() != 0;
  }
  for (const read::Value& fact : process.facts("shared_module")) {
    const read::Module* module = process.module(fact["module"].number());
    if (module == nullptr) continue;
    stored_[module].was_rebuilt = fact["rebuilt"].number() != 0;
    for (const read::Value& target : fact.all("gpu_target")) {
      gpu_targets_[module].insert({target["ptx"].number() != 0,
                                   static_cast<uint32_t>(target["capability"].number()),
                                   static_cast<char>(target["suffix"].number()),
                                   static_cast<uint32_t>(target["ptx_version"].number())});
    }
  }
}

Symbolizer::ModuleSymbols& Symbolizer::symbols_of(const read::Process& process,
                                                  const read::Module& module) {
  if (process.is_shared()) {
    if (!stored_.contains(&module)) load_stored_symbols(process);
    ModuleSymbols& stored = stored_[&module];
    if (stored.was_rebuilt) rebuilt_.emplace(module.path);
    return stored;
  }
  const std::string path(module.path);
  const auto [entry, is_new] = binaries_.try_emplace({path, std::string(module.build_id)});
  if (!is_new) return entry->second;
  bool is_different_build = false;
  for (const std::filesystem::path& copy : local_copies(path)) {
    auto binary = std::make_unique<Binary>(copy);
    if (!binary->is_open()) continue;
    // Without a build id, the file's date is all there is to go by, and copying changes that.
    is_different_build = binary->build_id() != module.build_id ||
                         (module.build_id.empty() && copy == path &&
                          was_written_after(path, process.last_record_ns()));
    if (is_different_build) continue;
    entry->second.binary = std::move(binary);
    break;
  }
  if (is_different_build) rebuilt_.insert(path);
  return entry->second;
}

const Frames& Symbolizer::frames_at(const read::Process& process, const read::Module& module,
                                    uint64_t offset) {
  ModuleSymbols& file = symbols_of(process, module);
  Frames& here = file.frames[offset];
  if (here.empty()) {
    // One byte back is inside the call; the return address itself may be on the next line.
    here = file.binary == nullptr ? Frames(1) : file.binary->frames_at(offset - 1);
    for (Frame& frame : here) {
      frame.module = module.path;
      frame.offset = offset;
    }
  }
  return here;
}

Frames Symbolizer::frames(const read::Process& process, const read::Value& stack) {
  constexpr size_t kMostFrames = 256;
  const std::vector<read::Value> values = stack.items();
  std::vector<read::Value> python;
  Frames frames;
  for (size_t index = 0; index + 1 < std::min(values.size(), 2 * kMostFrames); index += 2) {
    if (values[index].kind == read::Value::Kind::kNull) {
      python.push_back(values[index + 1]);
      continue;
    }
    const uint64_t offset = values[index + 1].number();
    const read::Module* module = process.module(values[index].number());
    if (module == nullptr) {
      frames.emplace_back().offset = offset;
      continue;
    }
    const Frames& here = frames_at(process, *module, offset);
    frames.insert(frames.end(), here.begin(), here.end());
  }
  mark_interpreter(process, frames);
  return python.empty() ? frames : with_python_frames(std::move(frames), python);
}

std::set<GpuTarget> Symbolizer::gpu_targets(const read::Process& process,
                                            const read::Module& module) {
  if (process.is_shared() || gpu_targets_.contains(&module))
    return known_gpu_targets(process, module);
  std::set<GpuTarget>& targets = gpu_targets_[&module];
  for (const std::filesystem::path& copy : local_copies(module.path)) {
    const auto [scanned, is_new] = scanned_files_.try_emplace(copy);
    if (is_new) scanned->second = gpu_targets_of_file(copy);
    const std::set<GpuTarget>& found = scanned->second;
    const Binary* binary = found.empty() ? nullptr : symbols_of(process, module).binary.get();
    if (binary != nullptr && binary->path() == copy) return targets = found;
  }
  return targets;
}

std::set<GpuTarget> Symbolizer::known_gpu_targets(const read::Process& process,
                                                  const read::Module& module) {
  if (process.is_shared() && !stored_.contains(&module)) load_stored_symbols(process);
  const auto found = gpu_targets_.find(&module);
  return found == gpu_targets_.end() ? std::set<GpuTarget>() : found->second;
}

std::string Symbolizer::location(const read::Process& process, const read::Value& stack) {
  const Frames all = frames(process, stack);
  const Frame* frame = users_frame(all);
  if (frame == nullptr) return {};
  // A thread that a package started shows no sign of Python.
  if (!frame->is_python &&
      (frame->file.empty() || origin_of(*frame) != Origin::kUser ||
       is_system_module(frame->module)) &&
      is_python_program(process))
    return {};
  return describe_location(*frame, process.fact("process")["folder"].text());
}

}  // namespace gputrace::symbols
