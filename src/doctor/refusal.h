#pragma once

#include "doctor/loader.h"
#include "installation/library_copies.h"

namespace gputrace::doctor {

// A program that the loader would not start for want of a GPU library. No preload gets to see that.
struct Refusal {
  std::string program;
  bool was_run_directly = false;  // Otherwise a shell or a script only names it.
  Dependencies wanted;
  model::LibraryCopies installed;  // Other copies of those libraries.
};

using FindProgram = std::optional<std::filesystem::path> (*)(const std::string& word);

// Absent unless the loader would have ended the command with this status.
std::optional<Refusal> find_refusal(const std::vector<std::string>& command, int exit_status,
                                    FindProgram find_program);

}  // namespace gputrace::doctor
