#pragma once

#include "share/allow_list.h"

namespace gputrace::share {

// What the sender has asked to send unread.
struct Asked {
  bool command = false;
  bool standard_error = false;
  bool names = false;  // Of files, functions and kernels.
  bool all_text = false;
};

// Parts each kind of text into pieces, and keeps those that the allow-list passes. A text of a kind
// that it does not know is taken line by line, so nothing goes round the list.
class TextFilter {
 public:
  enum class Origin { kFact, kCall };

  TextFilter(std::string_view report, AllowList::Room room, const Asked& asked)
      : list_(report, room), asked_(asked) {}

  // `key` is the name that the text is filed under, if any.
  std::string filter(Origin origin, std::string_view key, std::string_view text);
  std::string source_line(std::string_view line);

  [[nodiscard]] AllowList& list() { return list_; }
  [[nodiscard]] const AllowList& list() const { return list_; }

 private:
  std::string piece(Piece kind, std::string_view text, bool is_useful = true);
  std::string name(Piece kind, std::string_view text, bool is_useful = true);
  std::string exception_type(std::string_view text);
  std::string folders(std::string_view text);
  std::string path(std::string_view text);
  std::string without_folders(std::string_view line);
  std::string line(std::string_view text);
  std::string lines(std::string_view text);
  std::string command(std::string_view text);
  std::string options(std::string_view text);
  std::string standard_error(std::string_view text);
  std::string api_words_in(std::string_view text);
  std::string assertion(std::string_view text);
  std::string exception_text(std::string_view text);
  std::string build_log(std::string_view text);

  AllowList list_;
  Asked asked_;
};

// Whether bytes of unknown type could spell something, in ASCII, UTF-8 or UTF-16.
bool may_be_text(std::string_view bytes);

}  // namespace gputrace::share
