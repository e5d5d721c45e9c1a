#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gputrace::symbols {

struct Frame {
  std::string function;  // These three are empty or zero where the binary does not say.
  std::string file;
  int line = 0;
  std::string module;   // Its path.
  uint64_t offset = 0;  // The return address, as an address in that file.
  bool inlined = false;
  bool is_python = false;  // It then has no module or offset.
  bool is_interpreter = false;
  size_t folded = 0;  // How many frames it replaces; `function` then lists their packages.
};

// Longer names and paths from a trace are cut.
inline constexpr size_t kLongestName = 4096;

// Innermost first.
using Frames = std::vector<Frame>;

// libc, or another part of the C and C++ runtimes.
bool is_language_runtime(std::string_view path);
// That, or a GPU library.
bool is_system_module(std::string_view path);

// The index of the innermost frame past libc, GPU libraries, system headers and the stubs that nvcc
// writes; the size if there is none.
size_t first_caller(const Frames& frames);
// The call site: the innermost frame past those, and past Python and its installed packages. One
// with a source line is preferred. Null only if there are no frames.
const Frame* users_frame(const Frames& frames);

// "src/gemm.c:88 in run_gemm", or as much as is known: "libsdk.so+0x1a2b". A file under `folder` is
// shown relative to it.
std::string describe_location(const Frame& frame, std::string_view folder);

}  // namespace gputrace::symbols
