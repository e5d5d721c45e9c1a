#pragma once

#include <string>
#include <vector>

#include "read/call.h"

namespace gputrace {
class TextBuffer;
}

namespace gputrace::model {

// A value with its meaning applied, ready for any format.
struct Decoded {
  enum class Kind {
    kNull,
    kUnsigned,
    kSigned,
    kReal,
    kWord,  // An enumerator, flags or an address.
    kText,
    kUnreadable,
    kList,
    kRecord,
  };

  Kind kind = Kind::kNull;
  std::string name;  // Within a record.
  uint64_t bits = 0;
  std::string text;
  std::vector<Decoded> parts;
  uint64_t full_length = 0;  // If only part was recorded.
};

// An argument or the result, by its position.
Decoded decode_argument(const read::Call& call, size_t position);
// A value that has no declared type, such as a note or a fact.
Decoded decode_plain(const read::Value& value);

// The enumerator or flags that an argument holds; its number if they have no name.
std::string name_in(const read::Call& call, api::Key parameter);

// The enumerator, or the flags with bars between them; empty if it has no name.
std::string constant_name(const api::Type& type, uint64_t bits);

// On one line, with long texts and lists cut to about `most` characters.
std::string to_text(const Decoded& value, size_t most = 60);
void append_text(TextBuffer& out, const Decoded& value, size_t most = 60);

// Demangled. It remembers recent answers, since every launch asks again.
std::string kernel_name(std::string_view symbol);

}  // namespace gputrace::model
