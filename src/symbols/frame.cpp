#include "symbols/frame.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "format/gpu_libraries.h"
#include "symbols/python_frames.h"

namespace gputrace::symbols {
namespace {

bool is_system_header(std::string_view file) {
  return file.starts_with("/usr/include/") ||
         contains_any(file, {"/include/crt/", "/include/cuda_", "/include/CL/", "/include/c++/"});
}

// nvcc links the runtime into the program, and NVIDIA has scrambled most of its names.
bool is_static_runtime(const Frame& frame) {
  const std::string_view name = frame.function;
  return frame.file.empty() &&
         (name.starts_with("libcudart_static_") || name.starts_with("__cudart") ||
          name.starts_with("cudart::") ||
          (name.size() > 4 && name.starts_with("cuda") && name[4] >= 'A' && name[4] <= 'Z'));
}

bool is_launch_stub(const Frame& frame) { return contains(frame.function, "__device_stub_"); }

bool is_plumbing(const Frames& frames, size_t index) {
  const Frame& frame = frames[index];
  // nvcc's last stub takes the kernel's own name, and the line of its definition.
  const bool is_stub = is_launch_stub(frame) || frame.function.starts_with("__cudaLaunchKernel") ||
                       (index > 0 && is_launch_stub(frames[index - 1]) && frame.function != "main");
  return is_stub || is_static_runtime(frame) || is_system_module(frame.module) ||
         is_system_header(frame.file);
}

}  // namespace

bool is_language_runtime(std::string_view path) {
  constexpr std::array kPrefixes = {"libc.so",    "libc-2",     "libpthread", "libstdc++",
                                    "libc++",     "libgcc_s",   "ld-linux",   "libffi",
                                    "linux-vdso", "libgputrace"};
  return std::ranges::any_of(kPrefixes,
                             [&](auto prefix) { return base_name(path).starts_with(prefix); });
}

bool is_system_module(std::string_view path) {
  return is_language_runtime(path) || format::is_gpu_library(base_name(path));
}

size_t first_caller(const Frames& frames) {
  size_t index = 0;
  while (index < frames.size() && is_plumbing(frames, index)) ++index;
  return index;
}

const Frame* users_frame(const Frames& frames) {
  const Frame* without_source = nullptr;
  const Frame* installed = nullptr;  // The Python frame that is nearest to being the user's.
  const bool has_python = std::ranges::any_of(
      frames, [](const Frame& frame) { return frame.is_python || frame.is_interpreter; });
  for (size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    if (is_plumbing(frames, index)) continue;
    if (has_python && origin_of(frame) != Origin::kUser) {
      if (frame.is_python &&
          origin_of(frame) < (installed == nullptr ? Origin::kPython : origin_of(*installed)))
        installed = &frame;
      continue;
    }
    if (!frame.file.empty()) return &frame;
    if (without_source == nullptr) without_source = &frame;
  }
  if (has_python) return installed;
  return without_source != nullptr || frames.empty() ? without_source : &frames.front();
}

std::string describe_location(const Frame& frame, std::string_view folder) {
  if (frame.folded != 0)
    return fmt::format("({} frame{} in {})", frame.folded, frame.folded == 1 ? "" : "s",
                       frame.function);
  std::string_view file = frame.file;
  if (folder.size() > 1 && file.starts_with(folder) && file.substr(folder.size()).starts_with('/'))
    file.remove_prefix(folder.size() + 1);
  std::string location = frame.module.empty()
                             ? fmt::format("{:#x}", frame.offset)
                             : fmt::format("{}+{:#x}", base_name(frame.module), frame.offset);
  if (!file.empty()) location = fmt::format("{}:{}", file, frame.line);
  return frame.function.empty() ? location : location + " in " + frame.function;
}

}  // namespace gputrace::symbols
