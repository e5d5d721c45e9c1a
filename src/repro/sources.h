#pragma once

#include "repro/draft.h"

// Source, options and names, any of which a trace may have lost or a shared copy withheld.
namespace gputrace::repro {

// An expression that loads the pieces, joined, from a file beside the program.
std::string source_file(Draft& draft, const Step& step, const std::vector<read::Value>& pieces,
                        const api::Parameter& parameter);
std::string text_literal(Draft& draft, const Step& step, const read::Value& text,
                         const api::Parameter& parameter);

}  // namespace gputrace::repro
