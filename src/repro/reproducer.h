#pragma once

#include "repro/aim.h"
#include "repro/draft.h"

namespace gputrace::repro {

// A small C program that makes the calls which an aim needs. Nothing here builds or runs it.
struct Reproducer {
  std::vector<File> files;  // The first is repro.c. No name has a folder.
  // What could not be rebuilt. With any, the program does not compile.
  std::vector<std::string> missing;
  std::vector<std::string> caveats;  // How it may differ from the traced one.
  size_t call_count = 0;
};

// Throws read::InputError.
Reproducer make_reproducer(const Aim& aim, symbols::Symbolizer& symbols);

}  // namespace gputrace::repro
