#pragma once

#include <optional>

#include "read/ending.h"
#include "symbols/symbolizer.h"

namespace gputrace::diagnose {

// The C++ or Python exception that a process ended with, and what it says about a failed call.
class Exception {
 public:
  static std::optional<Exception> of(const read::Ending& ending);

  // "uncaught KeyError: 'size'", on one line.
  [[nodiscard]] std::string summary() const;

  enum class Link { kNone, kQuotesStatus, kQuotesCall, kRaisedThere };
  // How strongly it points at this failure.
  [[nodiscard]] Link link_to(const read::Call& failure, symbols::Symbolizer& symbols) const;

  // It is about a file, a module or the network, and not about the GPU.
  [[nodiscard]] bool is_about_something_else() const;
  // Without any link, whether it could still follow from a call that failed just before.
  [[nodiscard]] bool may_follow_from(const read::Call& failure) const;
  // Whether the program must have caught this failure and got over it, given that it did more work.
  [[nodiscard]] bool shows_recovery_from(const read::Call& failure,
                                         symbols::Symbolizer& symbols) const;

  std::string_view language;  // "c++" or "python"
  std::string type;
  std::string_view text;
  std::string_view cause;    // The one that was being handled when it was raised.
  bool is_uncaught = false;  // If not, a handler may have ended the program on purpose.

 private:
  explicit Exception(const read::Ending& ending) : ending_(ending) {}

  [[nodiscard]] bool mentions_gpu() const;
  [[nodiscard]] bool has_file_type() const;

  read::Ending ending_;
};

}  // namespace gputrace::diagnose
