#include "installation/libraries.h"

#include <algorithm>
#include <array>

#include "format/gpu_libraries.h"

namespace gputrace::model {
namespace {

// libOpenCL.so is satisfied by libOpenCL.so.1, but libcudart.so.1 is not by libcudart.so.13.
bool satisfies(const read::Module& module, std::string_view wanted) {
  return std::ranges::any_of(
      std::array{module.soname, module.file_name(), base_name(module.loader_name)},
      [&](std::string_view name) {
        return name.starts_with(wanted) &&
               (name.size() == wanted.size() || name[wanted.size()] == '.');
      });
}

// cuDNN tries its parts as .so.9.19.0, then .so.9.19, then .so.9; others try a list of names and
// places.
bool was_found_later(const read::Process& process, size_t attempt) {
  const std::vector<read::Value>& attempts = process.facts("load");
  const std::string_view stem = stem_of(attempts[attempt]["name"].text());
  for (size_t later = attempt; later < std::min(attempts.size(), attempt + 64); ++later) {
    const std::string_view name = base_name(attempts[later]["name"].text());
    if (stem_of(name) == stem && std::ranges::any_of(process.modules(), [&](const auto& entry) {
          return satisfies(entry.second, name);
        }))
      return true;
  }
  return false;
}

}  // namespace

std::string_view version_in(std::string_view path) {
  const std::string_view file_name = base_name(path);
  const size_t suffix = file_name.find(".so.");
  return suffix == std::string_view::npos ? "" : file_name.substr(suffix + 4);
}

std::string_view stem_of(std::string_view path) {
  return base_name(path).substr(0, base_name(path).find(".so"));
}

std::vector<Library> gpu_libraries(const read::Process& process) {
  std::vector<Library> libraries;
  for (const auto& [id, module] : process.modules()) {
    // The CUPTI that we brought is none of the program's doing.
    if (std::ranges::count(process.facts("tracer_module"), id,
                           [](const read::Value& fact) { return fact["module"].number(); }) != 0)
      continue;
    const bool is_called =
        std::ranges::count(process.signatures(), id, &read::Signature::module) != 0;
    const bool is_listed = std::ranges::any_of(
        libraries,
        [&path = module.path](const Library& library) { return library.module->path == path; });
    if (is_listed || !(is_called || module.is_gpu_library)) continue;
    const std::string_view from_name =
        std::max(version_in(module.file_name()), version_in(module.soname),
                 [](auto left, auto right) { return left.size() < right.size(); });
    // The driver's file is named for its build, and what it says of itself is a CUDA level. What
    // cuDNN's front says may be the version of a part.
    const bool trust_name =
        module.version.empty() || from_name.starts_with(module.version) ||
        module.soname == "libcuda.so.1" ||
        (stem_of(module.soname) == "libcudnn" && std::ranges::count(from_name, '.') >= 2);
    libraries.push_back({&module,
                         std::string(stem_of(module.soname.empty() ? module.path : module.soname)),
                         std::string(trust_name ? from_name : module.version)});
  }
  return libraries;
}

std::vector<FailedLoad> failed_loads(const read::Process& process) {
  constexpr size_t kMostAttempts = 1024;
  const std::vector<read::Value>& attempts = process.facts("load");
  std::vector<FailedLoad> failed;
  for (size_t index = 0; index < std::min(attempts.size(), kMostAttempts); ++index) {
    const read::Value& attempt = attempts[index];
    const std::string_view name = attempt["name"].text();
    if (was_found_later(process, index)) continue;
    auto same = std::ranges::find_if(failed, [&](const FailedLoad& load) {
      return load.name == name || (attempt["error"] && load.name == base_name(name));
    });
    if (same == failed.end())
      same = failed.insert(
          same, {name, {}, attempt["stack"], process.time_ns(attempt["ticks"].number())});
    if (attempt["error"]) same->error = attempt["error"].text();
  }
  return failed;
}

const read::Module* cuda_driver(const read::Process& process) {
  for (const auto& [id, module] : process.modules()) {
    if (module.soname == "libcuda.so.1" || stem_of(module.path) == "libcuda") return &module;
  }
  return nullptr;
}

const read::Module* stub_driver(const read::Process& process) {
  const read::Module* driver = cuda_driver(process);
  return driver != nullptr && contains(driver->path, "/stubs/") ? driver : nullptr;
}

}  // namespace gputrace::model
