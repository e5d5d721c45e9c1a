#include "report/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "read/progress.h"
#include "text/strings.h"

namespace gputrace::report {
namespace {

// Marks of direction, line separators, and characters that take no room.
bool steers_or_hides(uint32_t code) {
  return code == 0x61c || code == 0x200b || code == 0x200e || code == 0x200f || code == 0xfeff ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x206f) ||
         (code >= 0xe0000 && code <= 0xe007f);
}

// The length of the character that `text` starts with, or zero if it must be escaped.
size_t safe_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((static_cast<uint8_t>(c) & 0xc0U) != 0x80) return 0;
    code = code << 6U | (static_cast<uint8_t>(c) & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < kSmallest.at(length) || code > 0x10ffff || is_surrogate || steers_or_hides(code)
             ? 0
             : length;
}

// Eight bytes at a time, as nearly all text is.
bool is_plain_ascii(std::string_view text) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t high_bits = 0;
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    high_bits |= word | (word + kOnes) | (word - ' ' * kOnes);
  }
  return (high_bits & 0x80 * kOnes) == 0 &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

bool wants_colour(std::FILE* stream) {
  const char* refused = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (refused == nullptr || *refused == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const size_t length = safe_length(text);
    if (length != 0) {
      safe += text.substr(0, length);
    } else {
      safe += text.front() == '\n'   ? "\\n"
              : text.front() == '\t' ? " "
                                     : fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

Terminal::Terminal(std::FILE* stream) : stream_(stream), colour_(wants_colour(stream)) {}

Terminal& Terminal::add(std::string_view text, Style style) {
  constexpr std::array kCodes = {"", "1", "2", "1;31", "1;34", "1;32", "1;36"};
  const bool styled = colour_ && style != Style::kPlain;
  if (styled) line_.append("\x1b[").append(kCodes.at(static_cast<size_t>(style))).append("m");
  if (is_plain_ascii(text)) {
    line_ += text;
  } else {
    line_ += printable(text);
  }
  if (styled) line_ += "\x1b[0m";
  return *this;
}

void Terminal::end_line() {
  read::Progress::erase();
  line_ += '\n';
  std::fwrite(line_.data(), 1, line_.size(), stream_);
  line_.clear();
}

void Terminal::paragraph(std::string_view label, Style style, std::string_view text,
                         size_t indent) {
  add(label, style);
  size_t column = label.size();
  const std::string safe = printable(text);
  for (std::string_view rest = safe; !rest.empty();) {
    const std::string_view word = take_until(rest, ' ');

    if (column > std::max(indent, label.size()) && column + 1 + word.size() > kWidth) {
      end_line();
      column = add(std::string(indent, ' ')).line_.size();
    } else if (column != 0) {
      line_ += ' ';
      ++column;
    }
    line_ += word;
    column += word.size();
  }
  end_line();
}

}  // namespace gputrace::report
