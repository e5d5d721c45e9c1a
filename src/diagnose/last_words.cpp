#include "diagnose/exception.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "format/gpu_libraries.h"
#include "model/wording.h"
#include "symbols/names.h"

namespace gputrace::diagnose {
namespace {

using model::lower_case;
using Words = std::initializer_list<std::string_view>;

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestSummary = 300;

bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != kNowhere; });
}

template <class Test>
bool any_word(std::string_view text, Test test) {
  constexpr std::string_view kBreaks = " \t\n:,;()[]{}'\"`=";
  for (size_t at = 0; (at = text.find_first_not_of(kBreaks, at)) != kNowhere;) {
    const std::string_view word = text.substr(at, text.find_first_of(kBreaks, at) - at);
    if (test(word)) return true;
    at += word.size();
  }
  return false;
}

bool is_gpu_library_file(std::string_view word) {
  return format::is_gpu_library(word.substr(word.rfind('/') + 1));
}

bool is_gpu_word(std::string_view word) {
  // A folder named after CUDA says nothing about the file that is missing from it.
  if (word.find('/') != kNowhere) return is_gpu_library_file(word);
  const bool is_api_name = word.size() > 3 && (word.starts_with("cl") || word.starts_with("cu")) &&
                           std::isupper(static_cast<unsigned char>(word[2])) != 0;
  return is_api_name || word.starts_with("CL_") ||
         contains_any(lower_case(word),
                      {"cuda", "cudnn", "cublas", "cupy", "opencl", "clblast", "gpu", "nvidia",
                       "device", "platform", "kernel", "driver"});
}

// Bindings drop the prefix: pyopencl says INVALID_VALUE.
bool quotes_status(std::string_view words, const read::Call& failure) {
  std::string_view status = failure.status_name();
  if (status.starts_with("CL_")) status.remove_prefix(3);
  const std::string number = std::to_string(failure.status);
  return any_word(words, [&](std::string_view word) {
    if (word.ends_with('.')) word.remove_suffix(1);
    return (!status.empty() && word.ends_with(status)) || (failure.status < -1 && word == number);
  });
}

bool is_same_line(const symbols::Frame* one, const symbols::Frame* other) {
  return one != nullptr && other != nullptr && one->is_python && one->file == other->file &&
         one->line == other->line;
}

const symbols::Frame* innermost_python(const symbols::Frames& frames) {
  const auto found = std::ranges::find_if(frames, &symbols::Frame::is_python);
  return found == frames.end() ? nullptr : &*found;
}

// A type's name lacks the _Z that opens a symbol's.
std::string demangle_type(std::string_view mangled) {
  constexpr std::string_view kIntroduction = "typeinfo for ";
  const std::string name = symbols::demangle("_ZTI" + std::string(mangled));
  return name.starts_with(kIntroduction) ? name.substr(kIntroduction.size()) : std::string(mangled);
}

}  // namespace

std::optional<Exception> Exception::of(const read::Ending& ending) {
  const read::Value record = ending.details["exception"];
  if (!record || !ending.is_bad()) return std::nullopt;
  Exception exception(ending);
  exception.language = record["language"].text();
  std::string_view type = record["type"].text().substr(0, 512);
  // Python prints this up to 3.10.
  if (constexpr std::string_view kMain = "__main__."; type.starts_with(kMain))
    type.remove_prefix(kMain.size());
  exception.type = exception.language == "c++" ? demangle_type(type) : std::string(type);
  exception.text = record["text"].text();
  exception.cause = record["cause"].text();
  exception.is_uncaught = record["uncaught"].number() != 0;
  return exception;
}

std::string Exception::summary() const {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), kLongestSummary));
  return fmt::format("{}{}{}{}{}", is_uncaught ? "uncaught " : "", type, line.empty() ? "" : ": ",
                     line, line.size() < text.size() ? " ..." : "");
}

bool Exception::mentions_gpu() const {
  return any_word(fmt::format("{} {} {}", type, text, cause), is_gpu_word);
}

Exception::Link Exception::link_to(const read::Call& failure, symbols::Symbolizer& symbols) const {
  const std::string words = fmt::format("{} {}", text, cause);
  const bool has_status = quotes_status(words, failure);
  const bool has_call = any_word(words, [&](auto word) { return word == failure.name(); });
  if (language == "python" && (has_status || has_call || (mentions_gpu() && !has_file_type()))) {
    const symbols::Frames raised = symbols.frames(*ending_.process, ending_.stack);
    const symbols::Frames called = symbols.frames(failure);
    // One line of the user's may make thousands of calls, so it counts only beside a quotation.
    if (is_same_line(innermost_python(raised), innermost_python(called)) ||
        (has_status && is_same_line(symbols::users_frame(raised), symbols::users_frame(called))))
      return Link::kRaisedThere;
  }
  return has_call ? Link::kQuotesCall : has_status ? Link::kQuotesStatus : Link::kNone;
}

bool Exception::has_file_type() const {
  return contains_any(type,
                      {"FileNotFoundError", "FileExistsError", "PermissionError", "ADirectoryError",
                       "OSError", "EOFError", "ImportError", "ModuleNotFoundError", "Connection",
                       "BrokenPipeError", "URLError", "HTTPError", "DecodeError", "SyntaxError",
                       "filesystem_error", "ios_base::failure", "__ios_failure"});
}

bool Exception::is_about_something_else() const {
  if (any_word(cause, is_gpu_word) || any_word(text, is_gpu_library_file)) return false;
  // An import fails if the module's own start-up finds no GPU.
  if (type == "ImportError" || type == "OSError")
    return !text.empty() && (text.starts_with("[Errno") || !mentions_gpu());
  return has_file_type() ||
         (contains_any(
              lower_case(text),
              {"no such file", "file not found", "cannot open", "can't open", "could not open",
               "couldn't open", "failed to open", "unable to open", "permission denied"}) &&
          !mentions_gpu());
}

bool Exception::may_follow_from(const read::Call& failure) const {
  // A compiler complains of missing files too.
  const bool may_quote_log =
      failure.signature->role == read::Signature::Role::kBuilds &&
      (!has_file_type() || failure.status_name().ends_with("FILE_NOT_FOUND"));
  if (is_about_something_else()) return may_quote_log;
  // These are what a program raises by hand, or meets in an empty list of devices.
  return language != "python" || mentions_gpu() || type == "Exception" ||
         contains_any(type, {"RuntimeError", "AssertionError", "IndexError", "StopIteration",
                             "MemoryError"});
}

bool Exception::shows_recovery_from(const read::Call& failure, symbols::Symbolizer& symbols) const {
  if (is_about_something_else()) return true;
  // These are what a missing object, or a wrong result, leads to.
  if (language != "python" || mentions_gpu() ||
      contains_any(type, {"AssertionError", "NameError", "UnboundLocalError"}) ||
      contains_any(text, {"NoneType"}))
    return false;
  // A binding raises at a failure, so to go on is to have caught it. A bare status can be ignored.
  const symbols::Frames frames = symbols.frames(failure);
  return innermost_python(frames) != nullptr &&
         std::ranges::none_of(frames, [](const symbols::Frame& frame) {
           return contains_any(frame.module, {"/_ctypes.", "/_cffi_backend.", "/libffi"});
         });
}

}  // namespace gputrace::diagnose
