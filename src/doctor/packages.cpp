#include "doctor/packages.h"

#include <algorithm>

#include "doctor/system.h"
#include "format/gpu_libraries.h"
#include "installation/libraries.h"
#include "text/wording.h"

namespace gputrace::doctor {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

std::vector<model::Wheel> wheels_in(const fs::path& folder) {
  std::vector<model::Wheel> wheels;
  for (const std::string& path : files_in(folder)) {
    if (!path.ends_with(".dist-info") && !path.ends_with(".egg-info")) continue;
    const std::vector<std::string> parts = split<std::string>(fs::path(path).stem().string(), "-");
    if (parts.size() > 1) wheels.push_back({parts[0], parts[1]});
  }
  return wheels;
}

Paths site_folders(const fs::path& prefix) {
  Paths folders;
  for (const char* lib : {"lib", "lib64"}) {
    for (const fs::path python : files_in(prefix / lib)) {
      if (!python.filename().string().starts_with("python3")) continue;
      for (const char* name : {"site-packages", "dist-packages"}) {
        if (is_folder(python / name)) folders.push_back(real_path(python / name));
      }
    }
  }
  drop_repeats(folders);
  return folders;
}

// The largest first.
Paths libraries_under(const fs::path& folder) {
  constexpr size_t kMostEntries = 200'000;
  std::vector<std::pair<uintmax_t, std::string>> found;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (size_t seen = 0; !error && entry != fs::end(entry) && seen < kMostEntries;
       entry.increment(error), ++seen) {
    const std::string path = entry->path();
    if (std::error_code unreadable; (path.ends_with(".so") || contains(base_name(path), ".so.")) &&
                                    entry->is_regular_file(unreadable))
      found.emplace_back(entry->file_size(unreadable), path);
  }
  std::ranges::sort(found, std::greater());
  Paths paths;
  paths.reserve(found.size());
  for (auto& [size, path] : found) paths.push_back(std::move(path));
  return paths;
}

std::optional<model::Toolkit> toolkit_named(std::string_view library) {
  // A wheel may rename its copy, as libcudart-d0da41ae.so.11.0.
  const std::string_view stem = model::stem_of(library);
  return model::toolkit_of(stem.substr(0, stem.find('-')), model::version_in(library));
}

std::optional<model::Toolkit> toolkit_needed_by(const std::string& binary) {
  for (const std::string& name : read_elf(binary).value_or(ElfFile{}).needed) {
    if (const std::optional<model::Toolkit> toolkit = toolkit_named(name)) return toolkit;
  }
  return std::nullopt;
}

// A runtime that is linked in, or loaded by hand, is from the toolkit that wrote the PTX.
std::optional<model::Toolkit> toolkit_of_code(const std::string& binary) {
  for (const symbols::GpuTarget& target : symbols::gpu_targets_of_file(binary)) {
    if (const std::optional<int> level = model::level_of_ptx(target.ptx_version))
      return model::Toolkit{*level, *level};
  }
  return std::nullopt;
}

bool is_nvidias(const std::string& path) { return format::is_gpu_library(base_name(path)); }

std::optional<Package> package_at(const fs::path& folder, const Paths& libraries,
                                  std::span<const model::Wheel> wheels) {
  Package package{folder, model::wheel_for(folder.filename().string(), wheels), {}, {}, {}};
  std::string needs_cuda;
  for (const std::string& library : libraries) {
    if (is_nvidias(library)) continue;
    if (package.binary.empty() && !symbols::gpu_targets_of_file(library).empty())
      package.binary = library;
    if (!package.toolkit) {
      package.toolkit = toolkit_needed_by(library);
      if (package.toolkit) needs_cuda = library;
    }
    if (package.toolkit && !package.binary.empty()) break;
  }
  if (const std::optional<model::Toolkit> tagged = package.wheel.toolkit();
      tagged && !libraries.empty() && (!package.toolkit || package.toolkit->overlaps(*tagged)))
    package.toolkit = tagged;
  if (!package.toolkit && !package.binary.empty())
    package.toolkit = toolkit_of_code(package.binary);
  if (package.binary.empty() && package.toolkit)
    package.binary = needs_cuda.empty() ? libraries.front() : needs_cuda;
  return package.binary.empty() ? std::nullopt : std::optional(package);
}

// A folder of NVIDIA's own libraries is judged by its runtime or cuBLAS, and by the oldest, since
// an upgrade leaves the earlier wheels behind.
std::optional<Package> libraries_at(const fs::path& folder, const Paths& libraries) {
  std::optional<Package> package;
  for (const std::string& library : libraries) {
    const std::optional<model::Toolkit> toolkit = toolkit_named(library);
    if (toolkit && (!package || toolkit->oldest <= package->toolkit->oldest))
      package = Package{folder, {folder.filename(), ""}, toolkit, library, {}};
  }
  return package;
}

Paths library_folders_in(const fs::path& site) {
  Paths folders = {site / "torch/lib", site / "tensorrt_libs"};
  for (const std::string& wheel : files_in(site / "nvidia")) folders.push_back(wheel + "/lib");
  return folders;
}

std::vector<Package> packages_of_site(const fs::path& site) {
  const std::vector<model::Wheel> wheels = wheels_in(site);
  std::vector<Package> packages;
  const auto add = [&](std::optional<Package> package) {
    if (!package) return;
    package->library_folders = library_folders_in(site);
    // A wheel may have several folders.
    const auto same = std::ranges::find(packages, package->wheel.name,
                                        [](const Package& each) { return each.wheel.name; });
    if (same == packages.end()) packages.push_back(std::move(*package));
  };
  for (const std::string& path : files_in(site)) {
    if (base_name(path) != "nvidia" && is_folder(path)) {
      add(package_at(path, libraries_under(path), wheels));
    }
  }
  // Beside a framework, they matter only as far as it needs them.
  if (packages.empty()) add(libraries_at(site / "nvidia", libraries_under(site / "nvidia")));
  return packages;
}

}  // namespace

std::string environment_of(const std::string& file) {
  const fs::path path = fs::absolute(file).lexically_normal();
  const fs::path prefix = path.parent_path().parent_path();
  return path.filename().string().starts_with("python") && path.parent_path().filename() == "bin" &&
                 !site_folders(prefix).empty()
             ? prefix.string()
             : "";
}

std::optional<std::vector<Package>> packages_in(const std::string& folder) {
  const fs::path path = real_path(folder);
  Paths sites = site_folders(path);
  if (sites.empty() &&
      (path.filename().string().ends_with("-packages") || !wheels_in(path).empty()))
    sites = {path};
  std::vector<Package> packages;
  for (const std::string& site : sites)
    std::ranges::move(packages_of_site(site), std::back_inserter(packages));
  if (!sites.empty()) return packages;

  const Paths libraries = libraries_under(path);
  if (std::error_code absent; libraries.empty() && !fs::exists(path / "__init__.py", absent))
    return std::nullopt;
  std::optional<Package> package;
  if (path.filename() != "nvidia")
    package = package_at(path, libraries, wheels_in(path.parent_path()));
  if (!package) package = libraries_at(path, libraries);
  if (package) {
    package->library_folders = library_folders_in(path.parent_path());
    packages.push_back(std::move(*package));
  }
  return packages;
}

std::vector<Package> active_packages() {
  const std::string prefix =
      variable(variable("VIRTUAL_ENV").empty() ? "CONDA_PREFIX" : "VIRTUAL_ENV");
  if (prefix.empty() || site_folders(prefix).empty()) return {};
  return packages_in(prefix).value_or(std::vector<Package>());
}

}  // namespace gputrace::doctor
