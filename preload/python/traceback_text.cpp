#include "preload/python/traceback_text.h"

#include <algorithm>

#include "record/store/dictionary.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

constexpr size_t kNowhere = std::string_view::npos;

// Python prints these too, but goes on.
bool announces_ignored(std::string_view line) {
  return line.starts_with("Exception ignored") || line.starts_with("Error in atexit");
}

bool announces_chained(std::string_view line) {
  return line.starts_with("During handling of the above exception") ||
         line.starts_with("The above exception was the direct cause");
}

// Drops the first indented line, if there is one.
template <size_t Capacity>
bool drop_indented_line(FixedText<Capacity>& text) {
  const std::string_view all = text.view();
  const size_t start = all.find("\n  ");
  if (start == kNowhere) return false;
  const std::string_view rest = after(all, all.find('\n', start + 1));
  // It moves towards the start, so only what has been copied is overwritten.
  text.cut_to(start) << rest;
  return true;
}

}  // namespace

void TracebackText::reset() {
  state_ = State::kBefore;
  in_colour_code_ = false;
  line_.clear();
  margin_.clear();
  exception.clear();
  was_typed_in = false;
  stack.depth = 0;
}

void TracebackText::add(std::string_view printed) {
  for (const char& c : printed) {
    if (c == '\x1b' || in_colour_code_) {
      in_colour_code_ = c == '\x1b' || c == '[' || (c >= '0' && c < '@');
    } else if (c == '\n') {
      take_line(line_.view());
      line_.clear();
    } else {
      line_ << std::string_view(&c, 1);
    }
  }
}

void TracebackText::take_line(std::string_view line) {
  const bool has_margin = line.starts_with(margin_.view());
  const std::string_view bare = has_margin ? after(line, margin_.view().size()) : line;
  if (announces_ignored(line)) state_ = State::kIgnoring;
  if (state_ == State::kBefore) {
    if (take_header(line)) state_ = State::kFrames;
  } else if (state_ == State::kFrames) {
    take_frame(bare);
  } else if (state_ == State::kText && announces_chained(bare)) {
    if (exception.cause.empty())
      exception.cause << exception.type.view() << ": " << exception.text.view();
    state_ = State::kBefore;
  } else if (state_ == State::kText && has_margin) {
    take_text(bare);
  } else if (state_ == State::kText && !line.empty()) {
    state_ = State::kDone;
  }
}

bool TracebackText::take_header(std::string_view line) {
  const size_t start = line.find("Traceback (most recent call last):");
  if (start == kNowhere) return false;
  const size_t group = line.find("+ Exception Group ");
  margin_.clear() << first(line, std::min(start, group)) << (group == kNowhere ? "" : "| ");
  stack.depth = 0;
  return true;
}

void TracebackText::take_frame(std::string_view line) {
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = ", in ";
  if (const size_t end = line.rfind(kLine); line.starts_with(kFile) && end != kNowhere) {
    const std::string_view rest = after(line, end + kLine.size());
    const size_t function = rest.find(kFunction);
    if (stack.depth == 0) was_typed_in = after(line, kFile.size()).starts_with("<stdin");
    // The outermost is printed first, and is the first to go.
    stack.depth = std::min(stack.depth + 1, stack.all.size());
    std::shift_right(stack.all.begin(), stack.all.begin() + stack.depth, 1);
    stack.all[0] = {
        intern_text(after(first(line, end), kFile.size())),
        intern_text(function == kNowhere ? "" : after(rest, function + kFunction.size())),
        static_cast<uint32_t>(leading_number(rest)), false};
  } else if (!line.empty() && line.front() != ' ') {
    const size_t colon = std::min(line.find(": "), line.size());
    exception.type.clear() << first(line, colon);
    exception.text.clear() << after(line, colon + 2);
    blank_lines_ = 0;
    state_ = State::kText;
  }
}

// A blank line belongs to the text only if more of it follows.
void TracebackText::take_text(std::string_view line) {
  ++blank_lines_;
  if (line.empty()) return;
  // A worker's exception quotes its traceback and says what went wrong last. The outer frames make
  // room for that.
  const auto fits = [&] {
    return exception.text.view().size() + blank_lines_ + line.size() < Thrown::kTextBytes;
  };
  while (!fits() && drop_indented_line(exception.text)) {
  }
  for (; blank_lines_ > 0; --blank_lines_) exception.text << "\n";
  exception.text << line;
}

}  // namespace gputrace::preload::python
