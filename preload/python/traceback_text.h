#pragma once

#include "preload/endings/thrown.h"
#include "record/store/python_frames.h"

namespace gputrace::preload::python {

// Picks an exception out of a traceback, as Python prints it in pieces of any size.
class TracebackText {
 public:
  void reset();
  void add(std::string_view printed);

  Thrown exception;  // Its type is empty until that line has come.
  record::PythonStack stack;
  bool was_typed_in = false;  // At a prompt, or piped in.

 private:
  enum class State { kBefore, kIgnoring, kFrames, kText, kDone };

  void take_line(std::string_view line);
  bool take_header(std::string_view line);
  void take_frame(std::string_view line);
  void take_text(std::string_view line);

  State state_ = State::kBefore;
  bool in_colour_code_ = false;
  size_t blank_lines_ = 0;
  record::FixedText<2048> line_;
  record::FixedText<32> margin_;  // What starts every line, such as PyTorch's "[rank0]: ".
};

}  // namespace gputrace::preload::python
