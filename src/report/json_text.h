#pragma once

#include "model/decode.h"
#include "text/text_buffer.h"

// JSON written straight as text, for output too long to build a tree of each line. It is spelt as
// serialize() would spell it.
namespace gputrace::report {

// Whether a JSON string can hold it as it is.
bool needs_no_escapes(std::string_view text);

void append_json(TextBuffer& out, std::string_view text);
void append_json(TextBuffer& out, const model::Decoded& value);
// An object. A name that repeats keeps its first place and its last value.
void append_json(TextBuffer& out, const std::vector<model::Decoded>& fields);

}  // namespace gputrace::report
