#pragma once

#include "doctor/drivers.h"
#include "doctor/packages.h"
#include "doctor/system.h"
#include "installation/library_copies.h"
#include "symbols/gpu_code.h"

// Whether this machine and some binaries fit together, found without running any of them.
namespace gputrace::doctor {

struct Problem {
  std::string rule;  // One that `gputrace explain` knows.
  std::string message;
  std::string help;
};

struct Gpu {
  std::string name;  // Empty for one that the user named.
  int capability = 0;
};

struct Judgement {
  enum class Answer { kYes, kUnknown, kNo };  // From best to worst.

  Gpu gpu;
  Answer answer = Answer::kUnknown;
  std::string why;
  std::string help = {};
};

struct Code {
  std::string path;
  std::set<symbols::GpuTarget> targets;
};

struct ExaminedFile {
  std::string path;
  std::optional<Package>
      package;          // If `path` is a package's folder. The rest is then of its binary.
  Dependencies linked;  // Empty unless it is an ELF file.
  Dependencies named;   // GPU libraries that it may load by itself.
  model::LibraryCopies gpu_libraries;  // Those of `linked` that would load.
  std::vector<Code> code;         // Its own first, even if it has none; then that of its libraries.
  std::vector<Problem> problems;  // Whatever the GPU.
  std::vector<std::string> notes;
  std::vector<Judgement> judgements;
};

struct InstalledCopy {
  model::LibraryCopy copy;
  std::string soname;
  bool would_load = false;  // For a program with no search path of its own.
};

struct Examination {
  System system;
  Drivers drivers;
  std::vector<InstalledCopy> copies;
  std::vector<Problem> problems;
  std::vector<ExaminedFile> files;

  bool were_files_named = false;  // If not, `files` are the active environment's packages.

  // Of the files; and of the machine, unless they were named.
  [[nodiscard]] bool found_fault() const;
};

// The files are judged for the GPUs named, or else for this machine's. A folder stands for the
// Python packages in it. Throws read::InputError for a file that cannot be read, or is no binary.
Examination examine(const std::vector<std::string>& files, const std::vector<int>& named_gpus,
                    std::chrono::seconds limit);

}  // namespace gputrace::doctor
