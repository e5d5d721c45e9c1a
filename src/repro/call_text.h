#pragma once

#include "repro/dialect.h"

namespace gputrace::repro {

// Writes a step as a call in C, by its line in the tables.
class CallWriter {
 public:
  CallWriter(Draft& draft, HostMemory& host, Dialect& dialect)
      : draft_(draft), host_(host), dialect_(dialect) {}

  // Adds whatever statements must come first. The result has no check of its status.
  Statement write(const Part& part, const Changes& changes);

 private:
  friend class Arguments;

  std::string callee(const Function& function);

  Draft& draft_;
  HostMemory& host_;
  Dialect& dialect_;
  std::set<std::string> looked_up_;
};

}  // namespace gputrace::repro
