#include "preload/hooks/library_version.h"

#include <unistd.h>

#include "preload/facts/installed_facts.h"
#include "record/calls/call.h"
#include "record/fixed_text.h"
#include "record/id_table.h"
#include "record/process/library_query.h"
#include "record/store/dictionary.h"

namespace gputrace::preload {
namespace {

using Version = record::FixedText<48>;

constinit record::SeenKeys<64> asked_modules;
constinit std::atomic<int> highest_requested_major{0};

void ask_cuda_level(uint32_t module, std::string_view function, Version& version) {
  auto* get_level = record::library_function<int(int*)>(module, function);
  int level = 0;
  if (get_level == nullptr || get_level(&level) != 0 || level <= 0) return;
  version << static_cast<uint64_t>(level / 1000) << "." << static_cast<uint64_t>(level % 1000 / 10);
}

void ask_properties(int (*get_property)(int, int*), Version& version) {
  for (int major_minor_patch = 0; get_property != nullptr && major_minor_patch < 3;
       ++major_minor_patch) {
    int part = 0;
    if (get_property(major_minor_patch, &part) != 0) return;
    version << (version.empty() ? "" : ".") << static_cast<uint64_t>(part);
  }
}

// cuDNN, NCCL and TensorRT each went from a thousand to ten thousand for a major release.
void unpack(uint64_t number, uint64_t major, Version& version) {
  for (const uint64_t per_major : {uint64_t{1'000}, uint64_t{10'000}}) {
    if (major != 0 && number / per_major == major)
      version << major << "." << number % per_major / 100 << "." << number % 100;
  }
}

template <class Function>
Function* own_function(const record::Module& module, std::string_view name) {
  return reinterpret_cast<Function*>(module.image().find_function(name).address);
}

uint64_t major_of(const record::Module& module) {
  const std::string_view soname = module.image().soname();
  return record::leading_number(record::after(soname, soname.rfind('.') + 1));
}

void ask_nccl(const record::Module& module, Version& version) {
  auto* get_version = own_function<int(int*)>(module, "ncclGetVersion");
  if (int number = 0; get_version != nullptr && get_version(&number) == 0)
    unpack(static_cast<uint64_t>(number), major_of(module), version);
}

void ask_tensorrt(const record::Module& module, Version& version) {
  if (auto* get_version = own_function<int()>(module, "getInferLibVersion"))
    unpack(static_cast<uint64_t>(get_version()), major_of(module), version);
}

void ask_nvrtc(const record::Module& module, Version& version) {
  auto* get_version = own_function<int(int*, int*)>(module, "nvrtcVersion");
  if (int major = 0, minor = 0; get_version != nullptr && get_version(&major, &minor) == 0)
    version << static_cast<uint64_t>(major) << "." << static_cast<uint64_t>(minor);
}

void ask_cudnn(const Binding& binding, Version& version) {
  auto* get_version = record::library_function<size_t()>(binding.module, "cudnnGetVersion");
  if (get_version != nullptr) unpack(get_version(), binding.release / 100U, version);
}

// With the library's own log on, our query would appear in the program's output.
bool logs_its_calls() {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("CUDNN_LOG") || text.starts_with("CUBLAS_LOG") ||
        text.starts_with("CUBLASLT_LOG"))
      return true;
  }
  return false;
}

// cuDNN 8 and 9 are front libraries: querying one whose parts are missing prints an error, or
// aborts.
bool cudnn_parts_are_loaded(const Binding& binding) {
  bool loaded = binding.release < 800;
  record::with_modules([&](record::Modules modules) {
    for (const record::Module& module : modules) {
      loaded = loaded ||
               (module.id != binding.module && module.image().find_function("cudnnGetVersion"));
    }
  });
  return loaded;
}

void add_version_fact(uint32_t module, const Version& version) {
  if (version.empty()) return;
  record::add_fact("library_version", [&](format::Encoder& values) {
    values.pair("module", module);
    values.pair("version", version.view());
  });
}

// The driver may be loaded and yet never called through a wrapper. This query is safe at any time.
void record_driver_level() {
  uint32_t driver = 0;
  record::with_modules([&](record::Modules modules) {
    for (const record::Module& module : modules) {
      if (module.image().soname() == "libcuda.so.1") driver = module.id;
    }
  });
  if (driver == 0 || !asked_modules.add(driver)) return;
  Version version;
  ask_cuda_level(driver, "cuDriverGetVersion", version);
  add_version_fact(driver, version);
}

// Each CUDA release has its own build of cuDNN, under the same name.
void record_cudnn_toolkit(const Binding& binding) {
  auto* get_level = record::library_function<size_t()>(binding.module, "cudnnGetCudartVersion");
  const uint64_t level = get_level == nullptr ? 0 : get_level();
  if (level == 0) return;
  record::add_fact("built_for", [&](format::Encoder& values) {
    values.pair("module", binding.module);
    values.pair("level", level);
  });
}

}  // namespace

void record_library_version(const Binding& binding) {
  const std::string_view library = library_of(*binding.function);
  if (library == "opencl" || binding.module == 0) return;
  record_untraced_versions();
  if (library != "cuda") record_driver_level();
  if (library == "cudnn" && !cudnn_parts_are_loaded(binding)) return;
  if (!asked_modules.add(binding.module) || logs_its_calls()) return;
  Version version;
  if (library == "cuda") ask_cuda_level(binding.module, "cuDriverGetVersion", version);
  // Before 12 it initialises the runtime, and can fail.
  if (library == "cudart" && binding.release >= 1200)
    ask_cuda_level(binding.module, "cudaRuntimeGetVersion", version);
  if (library == "cublas")
    ask_properties(record::library_function<int(int, int*)>(binding.module, "cublasGetProperty"),
                   version);
  if (library == "cublaslt")
    ask_properties(record::library_function<int(int, int*)>(binding.module, "cublasLtGetProperty"),
                   version);
  if (library == "cudnn") ask_cudnn(binding, version);
  if (library == "cudnn" && !version.empty()) record_cudnn_toolkit(binding);
  add_version_fact(binding.module, version);
}

// Each of these functions only returns constants, so it may be called at any time.
void record_untraced_versions() {
  record::with_modules([](record::Modules modules) {
    for (const record::Module& module : modules) {
      const std::string_view soname = module.image().soname();
      const auto is_new = [&](std::string_view name) {
        return soname.starts_with(name) && asked_modules.add(module.id);
      };
      Version version;
      if (is_new("libcufft.so."))
        ask_properties(own_function<int(int, int*)>(module, "cufftGetProperty"), version);
      if (is_new("libnccl.so.")) ask_nccl(module, version);
      if (is_new("libnvinfer.so.")) ask_tensorrt(module, version);
      if (is_new("libnvrtc.so.")) ask_nvrtc(module, version);
      add_version_fact(module.id, version);
    }
  });
}

void record_libraries_at_failure(const Binding& binding) {
  record_untraced_versions();
  const std::string_view library = library_of(*binding.function);
  if (library == "cudnn") record_installed_copies("libcudnn", binding.module);
  if (library == "cublas") record_installed_copies("libcublas", binding.module);
}

void record_requested_level(const Binding& driver, int level) {
  if (level / 1000 <= highest_requested_major || record::trace_epoch() == 0) return;
  highest_requested_major = level / 1000;
  const record::KeepErrno keep_errno;
  const record::InsideTracer inside;
  record_library_version(driver);
  record::add_fact("requested_level", [&](format::Encoder& values) {
    values.pair("level", static_cast<uint64_t>(level));
  });
}

void forget_library_versions() {
  asked_modules.clear();
  highest_requested_major = 0;
}

}  // namespace gputrace::preload
