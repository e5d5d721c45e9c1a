#pragma once

#include <span>

#include "read/process.h"
#include "symbols/frame.h"

// A Python program's frames among the native ones, and which of them the user wrote.
namespace gputrace::symbols {

// `recorded` are the stack's Python frames, innermost first. Each goes just inside the native frame
// that was running it.
Frames with_python_frames(const read::Process& process, Frames native,
                          std::span<const read::Value> recorded);

enum class Origin { kUser, kPackage, kFramework, kPython };

// Goes by where the frame's file or module is installed.
Origin origin_of(const Frame& frame);

// Drops the interpreter's frames, and puts one in place of each run of installed code. A stack with
// no Python in it is left as it is.
Frames fold_python_machinery(Frames frames);

}  // namespace gputrace::symbols
