#include "symbols/python_frames.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "format/gpu_libraries.h"

namespace gputrace::symbols {
namespace {

// The frames of these two kinds are a worse call site than any other package's.
constexpr auto kFrameworks = std::to_array<std::string_view>(
    {"chainer",  "cuda",       "cupy",     "cupy_backends", "cv2",         "jax",    "jaxlib",
     "keras",    "mxnet",      "numba",    "nvidia",        "onnxruntime", "paddle", "pycuda",
     "pyopencl", "tensorflow", "tensorrt", "theano",        "torch",       "triton"});
constexpr auto kHosts = std::to_array<std::string_view>(
    {"IPython", "cffi", "ipykernel", "pytools", "tornado", "traitlets"});

std::string_view path_of(const Frame& frame) { return frame.is_python ? frame.file : frame.module; }

bool is_in_standard_library(std::string_view path) {
  return contains(path, "/lib/python3.") || contains(path, "/lib64/python3.");
}

// Code with no file has a name in angle brackets, whether it was typed in or generated.
Origin origin_of_fileless(std::string_view name) {
  for (const std::string_view typed : {"<stdin", "<console", "<ipython-input", "<python-input"}) {
    if (name.starts_with(typed)) return Origin::kUser;
  }
  if (name == "<string>") return Origin::kPackage;  // Either: python -c, or exec.
  return name.starts_with("<frozen ") ? Origin::kPython : Origin::kFramework;
}

bool is_all_python(std::string_view module) {
  const std::string_view name = base_name(module);
  return name == "python" || name.starts_with("python3") || name.starts_with("libpython");
}

const read::Module* interpreter_of(const read::Process& process) {
  return process.module(process.fact("python")["module"].number());
}

// Cython adds frames to a traceback, with the paths of the package's source tree.
bool is_cython_source(std::string_view file) {
  return file.ends_with(".pyx") || file.ends_with(".pxd") || file.ends_with(".pxi");
}

bool runs_bytecode(const Frame& frame) {
  return frame.function.starts_with("_PyEval_EvalFrameDefault");
}

bool is_entry(const read::Value& recorded) { return recorded.item(3).number() != 0; }

Frame python_frame(const read::Value& recorded) {
  Frame frame;
  frame.file = recorded.item(0).text().substr(0, kLongestName);
  frame.function = recorded.item(1).text().substr(0, kLongestName);
  frame.line = static_cast<int>(recorded.item(2).number());
  frame.is_python = true;
  return frame;
}

// Appends one frame that summarizes `run`, unless it has only the interpreter's frames.
void append_folded(std::span<const Frame> run, Frames& frames) {
  std::vector<std::string_view> packages;
  for (const Frame& frame : run) {
    const std::string_view package = package_of(path_of(frame));
    if (!package.empty() && std::ranges::count(packages, package) == 0) packages.push_back(package);
  }
  if (packages.empty()) return;
  Frame& summary = frames.emplace_back();
  summary.folded = run.size();
  summary.function = fmt::format("{}", fmt::join(packages, ", "));
}

}  // namespace

std::string_view packages_folder_of(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = path.rfind(folder); at != std::string_view::npos)
      return path.substr(0, at + folder.size());
  }
  return {};
}

std::string_view package_of(std::string_view path) {
  const std::string_view folder = packages_folder_of(path);
  if (folder.empty()) return {};
  path.remove_prefix(folder.size());
  if (path.substr(0, path.find('/')).ends_with(".egg")) path.remove_prefix(path.find('/') + 1);
  return path.substr(0, path.find_first_of("/."));
}

bool is_gpu_framework(std::string_view package) {
  return std::ranges::count(kFrameworks, package) != 0;
}

bool is_host(std::string_view package) { return std::ranges::count(kHosts, package) != 0; }

bool is_python_program(const read::Process& process) {
  return interpreter_of(process) != nullptr &&
         is_all_python(process.modules().begin()->second.path);
}

bool is_cythons(const Frame& frame) {
  return frame.function.starts_with("__pyx_") || frame.function.starts_with("__Pyx_");
}

bool is_python_machinery(const Frame& frame) {
  return !frame.is_python &&
         (frame.is_interpreter || is_cythons(frame) ||
          (contains(frame.module, "/lib-dynload/") && package_of(frame.module).empty()));
}

void mark_interpreter(const read::Process& process, Frames& frames) {
  const read::Module* module = interpreter_of(process);
  if (module == nullptr) return;
  for (Frame& frame : frames) {
    // A program may have the interpreter linked in, beside code of its own.
    frame.is_interpreter =
        frame.module == module->path &&
        (is_all_python(module->path) || frame.function.starts_with("Py") ||
         frame.function.starts_with("_Py") ||
         contains_any(frame.file, {"Objects/", "Python/", "Modules/", "Include/"}));
    // Python's headers are inlined into extensions.
    if (!is_python_machinery(frame) && !contains(frame.file, "/include/python3.")) continue;
    frame.file.clear();
    frame.line = 0;
  }
}

Frames with_python_frames(Frames native, std::span<const read::Value> recorded) {
  size_t loops_left = static_cast<size_t>(std::ranges::count_if(native, runs_bytecode));
  // With no eval loop on the stack, Python frames go at the interpreter, and a traceback's go
  // first.
  auto fallback = native.end();
  if (loops_left == 0) {
    fallback = std::ranges::any_of(recorded, is_entry)
                   ? std::ranges::find_if(native, &Frame::is_interpreter)
                   : native.begin();
  }
  Frames frames;
  const auto take = [&](bool all) {
    for (bool done = false; !done && !recorded.empty(); recorded = recorded.subspan(1)) {
      if (!is_cython_source(recorded.front().item(0).text()))
        frames.push_back(python_frame(recorded.front()));
      done = !all && is_entry(recorded.front());
    }
  };
  for (auto frame = native.begin(); frame != native.end(); ++frame) {
    if (frame == fallback) take(true);
    if (runs_bytecode(*frame)) take(--loops_left == 0);
    frames.push_back(std::move(*frame));
  }
  take(true);
  return frames;
}

Origin origin_of(const Frame& frame) {
  const std::string_view path = path_of(frame);
  if (frame.is_interpreter || frame.folded != 0) return Origin::kPython;
  if (frame.is_python && path.starts_with('<')) return origin_of_fileless(path);
  if (const std::string_view package = package_of(path); !package.empty())
    return is_gpu_framework(package) || is_host(package) ? Origin::kFramework : Origin::kPackage;
  if (is_in_standard_library(path) || is_python_machinery(frame)) return Origin::kPython;
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  const bool only_starts_a_package = frame.is_python && frame.function == "<module>" &&
                                     folder.ends_with("/bin/") && !path.ends_with(".py");
  return only_starts_a_package ? Origin::kPackage : Origin::kUser;
}

Frames fold_python_machinery(const read::Process& process, Frames frames, bool keeps_innermost) {
  const auto outermost = std::find_if(frames.rbegin(), frames.rend(),
                                      [](const Frame& frame) { return frame.is_python; });
  const bool has_lines = outermost != frames.rend();
  if (!has_lines &&
      (!is_python_program(process) || process.fact("python")["readable"].number() == 0))
    return frames;
  const size_t past_python =
      has_lines ? static_cast<size_t>(frames.rend() - outermost) : frames.size();
  const Frame* own = users_frame(frames);
  const auto innermost = static_cast<size_t>(
      std::ranges::find_if_not(frames, is_language_runtime, &Frame::module) - frames.begin());
  Frames kept;
  size_t run_start = 0;
  for (size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    const std::string_view name = base_name(frame.module);
    // Between the program's lines lie ffi trampolines, and outside them the start-up code.
    const bool is_informative =
        index < past_python ? !is_system_module(frame.module) || format::is_gpu_library(name)
                            : !frame.file.empty() && !is_system_module(frame.module);
    const Origin origin = origin_of(frame);
    const bool is_kept = (origin == Origin::kUser && is_informative) ||
                         (&frame == own && frame.is_python) ||
                         (index == innermost && keeps_innermost && origin != Origin::kPython);
    if (!is_kept) continue;
    append_folded(std::span(frames).subspan(run_start, index - run_start), kept);
    kept.push_back(frame);
    run_start = index + 1;
  }
  append_folded(std::span(frames).subspan(run_start), kept);
  return kept;
}

}  // namespace gputrace::symbols
