#pragma once

#include <filesystem>

#include "read/process.h"

namespace gputrace::read {

// Another run in the same folder.
struct OtherRun {
  std::string file;  // One of its files, which can be given to the viewer instead.
  std::string command;
  uint64_t started_ns = 0;
};

// The processes of one run.
struct Run {
  std::string name;  // The path that the user gave.
  std::vector<std::unique_ptr<Process>> files;
  std::vector<const Process*> processes;  // In the order they first used a GPU.
  std::vector<const Process*> launchers;  // What `gputrace run` saw from outside.
                                          // Both kinds of file, oldest first.
  std::map<Process::Identity, std::vector<const Process*>> by_identity;
  std::vector<OtherRun> others;
  std::vector<std::string> warnings;

  [[nodiscard]] uint64_t started_ns() const;
  [[nodiscard]] uint64_t call_count() const;
  [[nodiscard]] uint64_t lost_calls() const;  // Trimmed ones too.
  [[nodiscard]] uint64_t trimmed_calls() const;
};

// `path` is a folder or one file of it. Of a folder's runs, it opens the one named `wanted`, or
// else the newest. Throws InputError.
Run open_run(const std::filesystem::path& path, std::string_view wanted = {});
// One run from files that are already open.
Run assemble_run(std::string name, std::vector<std::unique_ptr<Process>> files,
                 std::string_view wanted = {});

// The trace that a bare `gputrace report` means. Throws InputError if there is none.
std::filesystem::path default_trace();

// Why a program may leave no calls behind.
inline constexpr std::string_view kWhyNothingIsRecorded =
    "The program may not have reached its first CUDA or OpenCL call; or it uses "
    "another API, such "
    "as Vulkan or HIP; or the preload could not enter it, because it is fully static, setuid or "
    "for another "
    "architecture, or because sudo or a script cleared LD_PRELOAD.";

}  // namespace gputrace::read
