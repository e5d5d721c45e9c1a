#pragma once

#include <span>

#include "read/process.h"
#include "symbols/frame.h"

// A Python program's frames among the native ones, and which of them the user wrote.
namespace gputrace::symbols {

// Whether the program is the interpreter, rather than one that holds an interpreter.
bool is_python_program(const read::Process& process);

// Whether a native frame is the interpreter's, one of its own modules', such as ctypes', or one
// that Cython wrote. Its source would mean nothing to whoever wrote the program.
bool is_python_machinery(const Frame& frame);
bool is_cythons(const Frame& frame);

// Marks the interpreter's frames, and takes the source lines from all such machinery.
void mark_interpreter(const read::Process& process, Frames& frames);

// `recorded` are the stack's Python frames, innermost first. Each goes just inside the native frame
// that was running it.
Frames with_python_frames(Frames native, std::span<const read::Value> recorded);

// "torch", for a file under site-packages/torch. Empty unless it is in an installed package.
std::string_view package_of(std::string_view path);
// The site-packages or dist-packages folder that a file is under, with its final slash; or empty.
std::string_view packages_folder_of(std::string_view path);
bool is_gpu_framework(std::string_view package);
// It only runs the program, as a notebook's kernel does.
bool is_host(std::string_view package);

enum class Origin { kUser, kPackage, kFramework, kPython };

// Goes by where the frame's file or module is installed.
Origin origin_of(const Frame& frame);

// Drops the interpreter's frames, and puts one in place of each run of installed code. With
// `keeps_innermost`, as for a crash, the first frame past libc stays unless it is Python's own. A
// stack that has nothing to do with Python is left as it is.
Frames fold_python_machinery(const read::Process& process, Frames frames, bool keeps_innermost);

}  // namespace gputrace::symbols
