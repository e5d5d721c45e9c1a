#pragma once

#include <unordered_map>

#include "model/model.h"
#include "text/text_buffer.h"

namespace gputrace::report {

// Writes the arguments of call after call. Most are what they were in the function's last call, so
// each parameter keeps its last text.
class ArgumentTexts {
 public:
  // Writes one argument with its name. Always give the same one.
  using Write = void (*)(TextBuffer& out, const model::Decoded& argument);

  void append(TextBuffer& out, const model::CallInContext& seen, std::string_view separator,
              Write write);

 private:
  struct Parameter {
    bool stands_alone = false;  // Its value is all that its text depends on.
    read::Value value;
    std::string kernel;
    std::string text;  // Empty if none is kept.
  };

  std::vector<Parameter>& parameters_of(const read::Signature& signature);

  std::unordered_map<const read::Signature*, std::vector<Parameter>> functions_;
};

}  // namespace gputrace::report
