#include "doctor/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "doctor/system.h"
#include "format/gpu_libraries.h"
#include "installation/compatibility.h"
#include "installation/libraries.h"

namespace gputrace::doctor {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

Paths starting_with(const fs::path& folder, std::string_view prefix) {
  Paths paths = files_in(folder);
  std::erase_if(paths,
                [&](const std::string& path) { return !base_name(path).starts_with(prefix); });
  return paths;
}

void add_wheel_folders(const fs::path& prefix, Paths& folders) {
  for (const fs::path python : starting_with(prefix / "lib", "python3")) {
    for (const fs::path& packages : {python / "site-packages", python / "dist-packages"}) {
      folders.insert(folders.end(), {packages / "torch/lib", packages / "tensorrt_libs"});
      for (const std::string& wheel : files_in(packages / "nvidia"))
        folders.push_back(wheel + "/lib");
    }
  }
}

Paths usual_folders() {
  Paths prefixes = starting_with("/usr/local", "cud");
  std::ranges::copy(starting_with("/opt", "cud"), std::back_inserter(prefixes));
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (!variable(name).empty()) prefixes.push_back(variable(name));
  }
  prefixes.insert(prefixes.end(), {"/usr/local", variable("HOME") + "/.local"});
  Paths folders = {"/usr/lib/wsl/lib"};
  for (const fs::path prefix : prefixes) {
    for (const char* folder :
         {"lib64", "lib", "lib64/stubs", "lib/stubs", "compat", "extras/CUPTI/lib64"})
      folders.push_back(prefix / folder);
    add_wheel_folders(prefix, folders);
  }
  return folders;
}

// A wheel's cuDNN is named for its major release alone, and GPUs are dropped in minor ones.
std::string version_in_cudnn_header(const model::LibraryCopy& copy) {
  const fs::path header = fs::path(copy.folder()) / "../include/cudnn_version.h";
  if (std::error_code absent; !fs::is_regular_file(header, absent)) return {};
  std::ifstream file(header);
  std::map<std::string, std::string> defined;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> words = split<std::string>(line);
    if (words.size() > 2 && words[0] == "#define") defined[words[1]] = words[2];
  }
  if (defined["CUDNN_MAJOR"] != copy.version) return {};
  return fmt::format("{}.{}.{}", copy.version, defined["CUDNN_MINOR"], defined["CUDNN_PATCHLEVEL"]);
}

void complete_version(model::LibraryCopy& copy) {
  if (!copy.stem.starts_with("libcudnn")) return;
  if (const std::string full = version_in_cudnn_header(copy);
      model::version_numbers(full).size() == 3)
    copy.version = full;
}

}  // namespace

model::LibraryCopies survey_copies(const Loader& loader, const std::vector<Dependencies>& files) {
  Paths folders = loader.search_folders(Dependencies(1), 0);
  for (const Dependencies& loaded : files) {
    for (size_t index = 0; index < loaded.size(); ++index) {
      std::ranges::copy(loader.search_folders(loaded, index), std::back_inserter(folders));
      folders.push_back(fs::path(loaded[index].path).parent_path());
    }
    if (!loaded.empty())
      folders.push_back(
          (fs::path(loaded.front().path).parent_path() / "../lib").lexically_normal());
  }
  std::ranges::copy(usual_folders(), std::back_inserter(folders));
  std::ranges::copy(loader.default_folders(), std::back_inserter(folders));
  Paths paths = loader.cached_paths();
  std::set<std::string> listed;
  for (const std::string& folder : folders) {
    if (listed.insert(real_path(folder)).second)
      std::ranges::copy(files_in(folder), std::back_inserter(paths));
  }
  model::LibraryCopies copies;
  for (const std::string& path : paths) {
    const std::string_view name = base_name(path);
    if (format::is_gpu_library(name) && contains(name, ".so") && read_elf(path))
      model::add_copy(copies, path, real_path(path));
  }
  std::ranges::for_each(copies, complete_version);
  std::ranges::stable_sort(copies, {}, &model::LibraryCopy::stem);
  return copies;
}

model::LibraryCopy copy_at(const std::string& path) {
  model::LibraryCopies copies;
  model::add_copy(copies, path, real_path(path));
  complete_version(copies.front());
  return copies.front();
}

std::string soname_of(const model::LibraryCopy& copy) {
  const std::string soname = read_elf(copy.path).value_or(ElfFile{}).soname;
  return soname.empty() ? std::string(copy.file_name()) : soname;
}

CudnnParts cudnn_parts(const Loader& loader, const Dependencies& loaded, size_t front) {
  const std::string_view major = model::version_in(loaded[front].elf.soname);
  const std::vector<std::string_view> parts = split(
      major == "8"   ? "ops_infer ops_train cnn_infer cnn_train adv_infer adv_train"
      : major == "9" ? "graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled"
                     : "");
  CudnnParts result{{copy_at(loaded[front].path)}, {}};
  const std::string version = result.found.front().version;
  for (const std::string_view part : parts) {
    const std::string name = fmt::format("libcudnn_{}.so.", part);
    // Release 9 asks for its own version first.
    Dependency found = major == "9" ? loader.find(name + version, loaded, front) : Dependency{};
    if (!found.would_load()) found = loader.find(name + std::string(major), loaded, front);
    if (found.would_load()) {
      result.found.push_back(copy_at(found.path));
    } else {
      result.missing.push_back(found.name);
    }
  }
  return result;
}

}  // namespace gputrace::doctor
