#include "diagnose/exception_text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "api/catalog.h"
#include "model/build_log.h"
#include "symbols/python_frames.h"
#include "text/wording.h"

namespace gputrace::diagnose {
namespace {

constexpr size_t kLongestStart = 300;
constexpr size_t kLongestText = 2048;

bool is_about_the_gpu(std::string_view text) {
  const std::vector<std::string> words =
      split<std::string>(lower_case(text), " \t\n:,;.!?()[]<>'\"`=_");
  // An allocator that refuses may not say whose memory it means, and NCCL is often part of a word.
  return contains_any(lower_case(text), {"out of memory", "resource_exhausted", "nccl"}) ||
         std::ranges::any_of(words, symbols::is_gpu_framework) ||
         std::ranges::any_of(api::built_in_catalog().libraries(), [&](const api::Library& library) {
           const api::Annotation* known_as = library.annotations.find("known_as");
           return known_as != nullptr &&
                  std::ranges::find_first_of(words, known_as->arguments) != words.end();
         });
}

// `  File "train.py", line 7, in step`
std::optional<symbols::Frame> python_frame_in(std::string_view line) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = ", in ";
  line = trimmed(line);
  const size_t end = line.rfind(kLine);
  if (!line.starts_with(kFile) || end == std::string_view::npos || end < kFile.size())
    return std::nullopt;
  symbols::Frame frame;
  frame.is_python = true;
  frame.file = line.substr(kFile.size(), end - kFile.size());
  line.remove_prefix(end + kLine.size());
  std::from_chars(line.begin(), line.end(), frame.line);
  if (const size_t at = line.find(kFunction); at != std::string_view::npos)
    frame.function = line.substr(at + kFunction.size());
  return frame;
}

bool is_in_native_traceback(std::string_view line) {
  return line.starts_with("frame #") || line.starts_with('#') ||
         line.starts_with("Exception raised from ");
}

}  // namespace

ExceptionText::ExceptionText(std::string_view text) {
  is_cut = text.size() > kLongestText;
  text = text.substr(0, kLongestText);
  if (text.empty()) return;
  std::string_view rest = text;
  const std::string_view first = take_until(rest, '\n');
  lines.push_back(first);
  bool is_in_traceback = false;
  bool has_no_advice = false;
  for (const std::string_view line : split(rest, "\n")) {
    if (std::optional<symbols::Frame> frame = python_frame_in(line)) {
      inner_frames.insert(inner_frames.begin(), std::move(*frame));
      is_in_traceback = true;
    } else if (is_in_traceback && line.starts_with("    ")) {
      continue;  // That frame's source.
    } else if (!contains(line, "(most recent call last)") && !is_in_native_traceback(line) &&
               line.find_first_not_of(" \t\r-=") != std::string_view::npos) {
      is_in_traceback = false;
      // A shared copy has this mark where it left text out.
      has_no_advice =
          has_no_advice || line.starts_with("<text>") ||
          model::CompilerError::first_in(line).value_or(model::CompilerError{}).line != 0;
      lines.push_back(trimmed(line));
    }
  }
  if (!has_no_advice && std::ranges::any_of(lines, is_about_the_gpu)) return;
  lines = {first.substr(0, kLongestStart)};
  is_cut = lines.front().size() < text.size();
}

std::string ExceptionText::on_one_line() const {
  std::string text;
  for (const std::string_view line : lines) {
    // The end of a line may be all that ends its sentence.
    const bool lacks_stop = !text.empty() &&
                            std::isalnum(static_cast<unsigned char>(text.back())) != 0 &&
                            std::isupper(static_cast<unsigned char>(line.front())) != 0;
    (text += lacks_stop ? ". " : text.empty() ? "" : " ") += line;
  }
  return text;
}

}  // namespace gputrace::diagnose
