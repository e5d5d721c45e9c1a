#pragma once

#include <span>

#include "record/function_table.h"
#include "record/process/modules.h"

// How a Python program's own frames join the native ones. preload/python reads them.
namespace gputrace::record {

inline constexpr size_t kMostPythonFrames = 128;

struct PythonFrame {
  uint32_t file;  // These two are ids of texts.
  uint32_t function;
  uint32_t line;
  bool is_entry;  // Native code called it.
};

struct PythonStack {
  size_t depth = 0;
  std::array<PythonFrame, kMostPythonFrames> all{};  // Innermost first.

  [[nodiscard]] std::span<const PythonFrame> frames() const { return {all.data(), depth}; }
};

// Null unless the program has an interpreter. Given the id of a call's native stack, it returns
// that of the whole stack; or the same id, if this call goes without.
using AddPythonFrames = uint32_t(uint32_t native, const FunctionInfo& function);
constinit inline std::atomic<AddPythonFrames*> add_python_frames{nullptr};

// Shown each module of each new stack, under with_modules.
using ExamineModule = void(const Module&);
constinit inline ExamineModule* examine_module_in_stack = nullptr;

}  // namespace gputrace::record
