#include "cupti/search.h"

#include "record/id_table.h"
#include "record/process/modules.h"
#include "record/process/system.h"

namespace gputrace::cupti {
namespace {

using namespace record;

constexpr int kNewestMajor = 13;
constexpr int kOldestMajor = 10;
constexpr int kLargestMinor = 9;

// Where a toolkit keeps it. Jetson's is one too.
constexpr std::string_view kInToolkit =
    "/extras/CUPTI/lib64 /lib64 /lib /targets/x86_64-linux/lib /targets/aarch64-linux/lib "
    "/targets/sbsa-linux/lib";
// From the folder of another CUDA library.
constexpr std::string_view kBesideLibrary =
    "/. /../extras/CUPTI/lib64 /../../../extras/CUPTI/lib64 /../../cuda_cupti/lib";
constexpr std::string_view kInWheels = "/nvidia/cu13/lib /nvidia/cuda_cupti/lib";
constexpr std::string_view kInSystem = "/x86_64-linux-gnu /aarch64-linux-gnu";

class Search {
 public:
  void run(int driver_level, FunctionRef<bool(const char*)>& accept) {
    level_ = driver_level == 0 ? kNewestMajor * 1000 + 990 : driver_level;
    accept_ = &accept;
    found_ = false;
    for_each_module(
        [](const Module& module) { return module.image().soname().starts_with("libcupti"); },
        [&](std::string_view path) { offer((path_.clear() << path).c_str()); });
    // A copy that we load also answers the program's later request for that soname. So those that
    // the program might itself load come before all others.
    for_each_module(is_gpu_module, [&](std::string_view path) {
      look_under(first(path, path.rfind('/')), kBesideLibrary);
    });
    look_in_wheels();
    for (std::string_view rest = variable("LD_LIBRARY_PATH"); !rest.empty();)
      look_under(take_until(rest, ':'), "/.");
    look_in_toolkits();
    look_under("/usr/lib", kInSystem);
  }

 private:
  void offer(const char* path) { found_ = found_ || (*accept_)(path); }

  // Loading needs the list of modules released, so each path is copied out in turn.
  template <class Wanted, class Visit>
  void for_each_module(Wanted wanted, Visit visit) {
    for (uint32_t last = 0; !found_;) {
      module_path_.clear();
      with_modules([&](Modules modules) {
        for (const Module& module : modules) {
          if (module.id <= last || !module_path_.empty() || !wanted(module)) continue;
          last = module.id;
          module_path_ << (*module.loader_name == '\0' ? "." : module.loader_name);
        }
      });
      if (module_path_.empty()) return;
      visit(module_path_.view());
    }
  }

  void look_in_wheels() {
    constexpr std::string_view kMark = "-packages/";
    uint64_t searched = 0;
    const auto folder_of = [&](std::string_view path) {
      return path.find(kMark) == std::string_view::npos
                 ? ""
                 : first(path, path.find(kMark) + kMark.size() - 1);
    };
    for_each_module(
        [&](const Module& module) {
          const std::string_view folder = folder_of(module.loader_name);
          return !folder.empty() && hash_text(folder) != searched;
        },
        [&](std::string_view path) {
          searched = hash_text(folder_of(path));
          look_under(folder_of(path), kInWheels);
        });
  }

  void look_in_toolkits() {
    for (std::string_view names = "CUDA_HOME CUDA_PATH CONDA_PREFIX"; !names.empty();)
      look_under(variable(take_until(names, ' ')), kInToolkit);
    look_under("/usr/local/cuda", kInToolkit);
    look_under("/opt/cuda", kInToolkit);
    for_each_release([&](uint64_t major, uint64_t minor) {
      FixedText<32> toolkit;
      look_under((toolkit << "/usr/local/cuda-" << major << "." << minor).view(), kInToolkit);
    });
  }

  template <class Visit>
  void for_each_release(Visit visit) const {
    for (int major = kNewestMajor; major >= kOldestMajor; --major) {
      for (int minor = kLargestMinor; minor >= 0 && !found_; --minor) {
        // From 11 on, a driver runs every release of its major version.
        if (major * 1000 + (major > 10 ? 0 : minor * 10) <= level_) visit(major, minor);
      }
    }
  }

  void look_under(std::string_view root, std::string_view folders) {
    // A relative path could name a stranger's file in the current folder.
    if (found_ || !root.starts_with('/') || !path_exists((path_.clear() << root).c_str())) return;
    while (!folders.empty()) {
      const std::string_view folder = take_until(folders, ' ');
      if (!path_exists((path_.clear() << root << (folder == "/." ? "" : folder)).c_str())) continue;
      const size_t folder_bytes = path_.view().size();
      for_each_release([&](uint64_t major, uint64_t minor) {
        // From 12 on, the soname has no minor version.
        if (major >= 12 && minor != 0) return;
        path_.cut_to(folder_bytes) << "/libcupti.so." << major;
        if (major < 12) path_ << "." << minor;
        if (path_exists(path_.c_str())) offer(path_.c_str());
      });
    }
  }

  int level_;
  FunctionRef<bool(const char*)>* accept_;
  bool found_;
  Path path_;
  Path module_path_;
};

}  // namespace

void find_copies(int driver_level, FunctionRef<bool(const char* path)> accept) {
  if (const Mapped<Search> search; search) search->run(driver_level, accept);
}

}  // namespace gputrace::cupti
