#include "share/text_filter.h"

#include <fmt/format.h>

#include <utility>

#include "diagnose/exception_text.h"
#include "diagnose/quotations.h"
#include "model/build_log.h"
#include "share/characters.h"
#include "share/vocabulary.h"
#include "symbols/kernel_names.h"
#include "symbols/names.h"

namespace gputrace::share {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kLeftOut = "<text>";
constexpr std::string_view kArgument = "<arg>";
// As much as a report quotes of each.
constexpr size_t kLongestAssertion = 300;
constexpr size_t kLongestStderrLine = 380;
constexpr size_t kStderrLines = 3;
constexpr size_t kLongestCommand = 400;
constexpr size_t kLogLinesWithoutError = 3;

// Changes the parts between separators, and keeps the separators.
template <class Change>
std::string each_part(std::string_view text, std::string_view separators, Change change) {
  std::string result;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (end > begin) result += change(text.substr(begin, end - begin));
    result += text.substr(end, 1);
    begin = end + 1;
  }
  return result;
}

// 64, -1, 0.5 or 3e-4, and too short for the number of a card or an account.
bool is_plain_number(std::string_view word) {
  constexpr size_t kLongest = 11;
  size_t at = 0;
  const auto takes = [&](std::string_view marks) {
    const bool is_there = contains(marks, char_at(word, at));
    at += is_there ? 1 : 0;
    return is_there;
  };
  const auto takes_digits = [&] {
    const size_t begin = std::exchange(at, end_of_run(word, at, is_digit));
    return at > begin;
  };
  takes("+-");
  bool is_number = takes_digits();
  if (takes(".")) is_number = takes_digits() || is_number;
  if (is_number && takes("eE")) {
    takes("+-");
    is_number = takes_digits();
  }
  return is_number && at == word.size() && word.size() <= kLongest;
}

// Zero if it is no option. A value may follow one letter directly, as in -pHunter2.
size_t length_of_option_name(std::string_view word) {
  constexpr size_t kLongest = 48;
  const size_t start = word.starts_with("--") ? 2 : 1;
  if (!word.starts_with('-') || !is_letter(char_at(word, start)))
    return word == "-" || word == "--" ? word.size() : 0;
  const bool is_long = start == 2 || word[1] == 'D';
  const size_t end = end_of_run(word, start + 1, [&](char c) {
    return is_long ? is_in_name(c) : is_lower(c) || c == '-' || c == '_' || c == ':';
  });
  const bool is_whole = (end == word.size() || word[end] == '=') && end <= kLongest;
  return is_whole ? end : start == 1 ? 2 : 0;
}

// Keeps an option's name and a plain number; `other` stands in for the rest.
template <class Other>
std::string outline_of_argument(std::string_view word, Other other) {
  size_t kept = is_plain_number(word) ? word.size() : length_of_option_name(word);
  if (kept != 0 && char_at(word, kept) == '=') ++kept;
  const std::string_view value = word.substr(kept);
  if (value.empty() || is_plain_number(value)) return std::string(word);
  return std::string(word.substr(0, kept)) + other(value);
}

bool is_extension(std::string_view word) {
  return (word.starts_with("cl_") || word.starts_with("cles_")) &&
         std::ranges::all_of(word, is_in_name);
}

}  // namespace

std::string TextFilter::piece(Piece kind, std::string_view text, bool is_useful) {
  return list_.allows(kind, text, is_useful) ? std::string(text) : list_.placeholder(kind, text);
}

std::string TextFilter::name(Piece kind, std::string_view text, bool is_useful) {
  if (asked_.names) return std::string(text);
  const std::string plain = symbols::demangle(text);
  // The report shows a function without its parameters, and a kernel by its short name.
  if (list_.favours() &&
      list_.is_in_report(kind == Piece::kName ? symbols::short_kernel_name(plain)
                                              : symbols::without_signature(plain)))
    list_.insist(kind, plain);
  if (list_.allows(kind, plain, is_useful)) return std::string(text);
  return std::string(public_prefix(text)) + list_.placeholder(kind, plain);
}

// A C++ type's name lacks the start of a symbol's.
std::string TextFilter::exception_type(std::string_view text) {
  constexpr std::string_view kIntroduction = "typeinfo for ";
  const std::string plain = symbols::demangle("_ZTI" + std::string(text));
  const bool passes = plain.starts_with(kIntroduction) &&
                      list_.allows(Piece::kText, plain.substr(kIntroduction.size()));
  return passes ? std::string(text) : piece(Piece::kText, text);
}

// Each folder has a placeholder of its own, so that one path still lies inside another.
std::string TextFilter::folders(std::string_view text) {
  bool is_package = false;
  return each_part(text, "/", [&](std::string_view folder) {
    const bool is_useful = std::exchange(is_package, folder.ends_with("-packages"));
    return piece(Piece::kFolder, folder, is_useful);
  });
}

std::string TextFilter::path(std::string_view text) {
  const std::string_view file = base_name(text);
  // Python's own modules are many, and tell nothing.
  const bool is_useful = !folder_of(text).ends_with("/lib-dynload");
  return folders(text.substr(0, text.size() - file.size())) +
         name(contains(file, ".so") ? Piece::kLibrary : Piece::kFile, file, is_useful);
}

std::string TextFilter::without_folders(std::string_view line) {
  if (list_.is_in_report(line)) return std::string(line);
  return each_part(line, " \t:;,=\"'()", [&](std::string_view word) {
    const size_t first = std::min(word.find('/'), word.size());
    const size_t last = word.size() - base_name(word).size();
    if (first >= last) return std::string(word);
    return fmt::format("{}{}{}", word.substr(0, first), folders(word.substr(first, last - first)),
                       word.substr(last));
  });
}

std::string TextFilter::line(std::string_view text) {
  return piece(Piece::kText, without_folders(text));
}

std::string TextFilter::lines(std::string_view text) {
  return each_part(text, "\n", [&](std::string_view each) { return line(each); });
}

std::string TextFilter::source_line(std::string_view line) {
  return asked_.all_text || list_.allows(Piece::kSource, line) ? std::string(line) : "<source>";
}

// Its words end in zeros.
std::string TextFilter::command(std::string_view text) {
  if (text.empty()) return {};
  if (asked_.command) return std::string(text);
  // A program that sets its title may put its arguments in its name.
  std::string_view first = take_until(text, '\0');
  if (const size_t end = first.find(" -"); end != kNowhere) first = first.substr(0, end);
  const std::string program = path(first);
  std::string arguments;
  while (!text.empty() && arguments.size() < kLongestCommand) {
    arguments += outline_of_argument(take_until(text, '\0'), [&](std::string_view value) {
      if (value != kArgument) list_.withhold(Piece::kCommand, value);
      return std::string(kArgument);
    });
    arguments += '\0';
  }
  if (!text.empty()) (arguments += kArgument) += '\0';
  std::string shown = fmt::format("{} {}", base_name(program), arguments);
  std::ranges::replace(shown, '\0', ' ');
  const bool passes = arguments.empty() || list_.allows(Piece::kCommand, shown);
  return program + '\0' + (passes ? arguments : std::string(kArgument) + '\0');
}

// Unlike a command's, these values are told apart, as a build with others is no retry.
std::string TextFilter::options(std::string_view text) {
  return each_part(text, " \t\n", [&](std::string_view word) {
    if (list_.is_in_report(word)) return piece(Piece::kText, word);
    return piece(Piece::kText, outline_of_argument(word, [&](std::string_view value) {
                   return piece(Piece::kText, value, false);
                 }));
  });
}

// The lines that a diagnosis can quote: a device's assertion, or else the last few.
std::string TextFilter::standard_error(std::string_view text) {
  if (asked_.standard_error) return std::string(text);
  std::vector<std::string_view> all;
  for (std::string_view each : split(text, "\n")) {
    each = each.substr(0, each.find_last_not_of(" \t\r") + 1);
    each.remove_prefix(each.rfind('\r') + 1);
    if (!each.empty()) all.push_back(each);
  }
  const auto assertion = std::find_if(all.rbegin(), all.rend(), diagnose::is_device_assertion);
  const bool is_quoted = list_.is_in_report("stderr says:") || list_.is_ample();
  std::string kept;
  for (size_t index = 0; index < all.size(); ++index) {
    const size_t from_end = all.size() - index;
    const bool is_wanted = assertion == all.rend()
                               ? from_end <= kStderrLines
                               : &all[index] == &*assertion || (from_end == 1 && list_.is_ample());
    if (is_quoted && is_wanted) {
      const std::string_view start = all[index].substr(0, kLongestStderrLine);
      list_.insist(Piece::kText, start);
      (kept += start) += '\n';
    } else {
      list_.withhold(Piece::kText, all[index]);
    }
  }
  return kept;
}

// Of what is left out, the functions and statuses stay, since they tie an ending to a call.
std::string TextFilter::api_words_in(std::string_view text) {
  std::vector<std::string> words = {std::string(kLeftOut)};
  for (const std::string_view word : split(text, " \t\n:,;.()[]{}<>'\"`=!&|*")) {
    if (is_api_word(word)) words.emplace_back(word);
  }
  drop_repeats(words);
  list_.withhold(Piece::kText, text);
  return '\n' + joined(words, " ");
}

std::string TextFilter::assertion(std::string_view text) {
  if (list_.is_ample()) return lines(text);
  const std::string start = line(text.substr(0, kLongestAssertion));
  return text.size() <= kLongestAssertion ? start
                                          : start + api_words_in(text.substr(kLongestAssertion));
}

// What a report quotes, with the user's own line of a traceback in it.
std::string TextFilter::exception_text(std::string_view text) {
  if (list_.is_ample()) return lines(text);
  const diagnose::ExceptionText said(text);
  std::vector<std::string> kept;
  kept.reserve(said.lines.size() + 1);
  for (const std::string_view each : said.lines) kept.push_back(line(each));
  if (said.is_cut) return joined(kept, "\n") + api_words_in(text.substr(said.lines.front().size()));
  if (const symbols::Frame* own = symbols::users_frame(said.inner_frames))
    kept.insert(kept.begin() + 1, fmt::format("  File \"{}\", line {}, in {}", path(own->file),
                                              own->line, name(Piece::kFunction, own->function)));
  return joined(kept, "\n");
}

// Its errors. The rest is mostly source, quoted for warnings and notes.
std::string TextFilter::build_log(std::string_view text) {
  const bool needs_start = list_.favours() && !model::CompilerError::first_in(text);
  std::string kept;
  bool continues_error = false;
  for (size_t number = 0; !text.empty(); ++number) {
    const std::string_view each = take_until(text, '\n');
    const std::optional<model::CompilerError> error = model::CompilerError::first_in(each);
    const bool is_useful =
        error || continues_error || (needs_start && number < kLogLinesWithoutError);
    continues_error = error && error->message.ends_with(':');
    const std::string shorter = is_useful ? without_folders(each) : std::string(each);
    if (list_.allows(Piece::kText, shorter, is_useful)) {
      kept += shorter + '\n';
    } else if (error) {
      // A finding counts them.
      kept += fmt::format("{0}:{1}: error: {0}\n", kLeftOut, error->line);
    } else if (const std::string gap = fmt::format("{}\n", kLeftOut); !kept.ends_with(gap)) {
      kept += gap;
    }
  }
  return kept;
}

std::string TextFilter::filter(Origin origin, std::string_view key, std::string_view text) {
  if (asked_.all_text) return std::string(text);
  if (key == "command") return command(text);
  // Past a terminator lies whatever the program's buffer held before.
  text = text.substr(0, text.find('\0'));
  if (key == "stderr") return standard_error(text);
  if (key == "folder") return folders(text);
  if (key == "type") return exception_type(text);
  // A Python frame has a file and a function.
  if (key == "function" || (key == "stack" && !contains_any(text, {"/", "."})))
    return name(Piece::kFunction, text);
  if (key == "python_function") return std::string(text);  // CPython's source is public.
  if (key == "folded_function") return name(Piece::kFunction, text, false);
  if (key == "kernel") return name(Piece::kName, text);
  if (is_one_of(key, "text cause")) return exception_text(text);
  if (key == "assertion") return assertion(text);
  if (is_one_of(key, "options CL_PROGRAM_BUILD_OPTIONS")) return options(text);
  if (is_one_of(key, "build_log CL_PROGRAM_BUILD_LOG")) return build_log(text);
  if (is_one_of(key, "kernel_names CL_PROGRAM_KERNEL_NAMES"))
    return each_part(text, "; \n", [&](std::string_view each) { return name(Piece::kName, each); });
  if (key == "extensions" || key.ends_with("_EXTENSIONS")) {
    return each_part(text, " ", [&](std::string_view each) {
      return is_extension(each) ? std::string(each) : piece(Piece::kText, each);
    });
  }
  const bool is_one_word = std::ranges::all_of(text, is_visible);
  if (is_one_of(key, "path real_path file importer program library soname stack") ||
      (is_one_word && contains(text, '/') && !contains(text, ':')))
    return path(text);
  return is_one_word && origin == Origin::kCall ? name(Piece::kName, text) : lines(text);
}

bool may_be_text(std::string_view bytes) {
  constexpr size_t kShortestText = 4;
  if (bytes.size() <= kShortestText) return false;
  if (bytes.size() == sizeof(uint64_t)) {
    const size_t length = end_of_run(bytes, 0, [](char c) { return c >= ' ' && c < 0x7f; });
    // A handle must stay. Its top bytes are zero, and it is aligned.
    return length >= bytes.size() - 1 ||
           (length > kShortestText && bytes.find_first_not_of('\0', length) == kNowhere &&
            bytes.front() % 8 != 0);
  }
  size_t run = 0;
  for (size_t index = 0; index < bytes.size() && run < kShortestText; ++index) {
    const bool is_wide = bytes[index] == '\0' && char_at(bytes, index - 1) != '\0';
    if (!is_wide) run = is_visible(bytes[index]) || bytes[index] == ' ' ? run + 1 : 0;
  }
  return run == kShortestText;
}

}  // namespace gputrace::share
