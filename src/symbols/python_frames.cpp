#include "symbols/python_frames.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "format/gpu_libraries.h"

namespace gputrace::symbols {
namespace {

// GPU frameworks and notebook hosts: their frames are a worse call site than any other package's.
constexpr std::array<std::string_view, 24> kFrameworks = {
    "IPython",  "cffi",      "chainer", "cuda",     "cupy",      "cupy_backends",
    "cv2",      "ipykernel", "jax",     "jaxlib",   "keras",     "mxnet",
    "numba",    "nvidia",    "pycuda",  "pyopencl", "pytools",   "tensorflow",
    "tensorrt", "theano",    "torch",   "tornado",  "traitlets", "triton"};

std::string_view path_of(const Frame& frame) { return frame.is_python ? frame.file : frame.module; }

// Empty unless the file is in an installed package.
std::string_view package_of(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at == std::string_view::npos) continue;
    path.remove_prefix(at + folder.size());
    if (path.substr(0, path.find('/')).ends_with(".egg")) path.remove_prefix(path.find('/') + 1);
    return path.substr(0, path.find_first_of("/."));
  }
  return {};
}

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

// A program may have the interpreter linked in, beside code of its own.
void mark_interpreter(const read::Process& process, Frames& frames) {
  const read::Module* module = process.module(process.fact("python")["module"].number());
  if (module == nullptr) return;
  const bool is_all_python =
      module->file_name().starts_with("python") || module->file_name().starts_with("libpython");
  for (Frame& frame : frames) {
    frame.is_interpreter =
        frame.module == module->path &&
        (is_all_python || frame.function.starts_with("Py") || frame.function.starts_with("_Py"));
  }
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

Frames with_python_frames(const read::Process& process, Frames native,
                          std::span<const read::Value> recorded) {
  mark_interpreter(process, native);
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
    return std::ranges::count(kFrameworks, package) != 0 ? Origin::kFramework : Origin::kPackage;
  if (is_in_standard_library(path)) return Origin::kPython;
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  const bool only_starts_a_package = frame.is_python && frame.function == "<module>" &&
                                     folder.ends_with("/bin/") && !path.ends_with(".py");
  // Cython's frames, in a traceback, have the paths of the package's source tree.
  const bool is_cython = frame.is_python && (path.ends_with(".pyx") || path.ends_with(".pxd") ||
                                             path.ends_with(".pxi"));
  return only_starts_a_package || is_cython ? Origin::kPackage : Origin::kUser;
}

Frames fold_python_machinery(Frames frames) {
  const auto outermost = std::find_if(frames.rbegin(), frames.rend(),
                                      [](const Frame& frame) { return frame.is_python; });
  if (outermost == frames.rend()) return frames;
  const auto past_python = static_cast<size_t>(frames.rend() - outermost);
  const Frame* own = users_frame(frames);
  Frames kept;
  size_t run_start = 0;
  for (size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    const std::string_view name = base_name(frame.module);
    // Between the program's lines lie ffi trampolines, and outside them the start-up code.
    const bool is_informative =
        index < past_python ? !is_system_module(frame.module) || format::is_gpu_library(name)
                            : !frame.file.empty() && !is_system_module(frame.module);
    if (index != 0 && &frame != own && (origin_of(frame) != Origin::kUser || !is_informative))
      continue;
    append_folded(std::span(frames).subspan(run_start, index - run_start), kept);
    kept.push_back(frame);
    run_start = index + 1;
  }
  append_folded(std::span(frames).subspan(run_start), kept);
  return kept;
}

}  // namespace gputrace::symbols
