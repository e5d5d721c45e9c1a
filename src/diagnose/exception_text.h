#pragma once

#include <string_view>
#include <vector>

#include "symbols/frame.h"

namespace gputrace::diagnose {

// What an exception says, sorted into what is worth repeating and what is not.
struct ExceptionText {
  explicit ExceptionText(std::string_view text);

  [[nodiscard]] std::string on_one_line() const;

  // One that is about the GPU or a framework is given whole, since a framework puts its advice
  // last. Of any other, or of a compiler's log, there is only the start.
  std::vector<std::string_view> lines;
  bool is_cut = false;  // More than a traceback was left out of `lines`.
  // The traceback that it quotes, if it was first raised in a worker. Innermost first.
  symbols::Frames inner_frames;
};

}  // namespace gputrace::diagnose
