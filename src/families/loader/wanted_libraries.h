#pragma once

#include "installation/libraries.h"
#include "installation/library_copies.h"

namespace gputrace::loader {

inline constexpr std::string_view kDriverHelp =
    "install NVIDIA's driver and check it with nvidia-smi; in a container, pass the GPU in (docker "
    "run --gpus all); in Colab, choose a GPU runtime";

bool is_driver(const model::FailedLoad& load);
// Why NVIDIA's driver did not load.
std::string driver_evidence(const read::Process& process);

// Libraries that did not load, set beside those that are installed.
class WantedLibraries {
 public:
  // Where several apply, the last is the one to mend first.
  enum class Trouble { kAbsent, kOffThePath, kRefused, kOtherVersion };

  WantedLibraries(const read::Process& process, const std::vector<model::FailedLoad>& loads);

  [[nodiscard]] Trouble trouble() const;
  // What was wanted, what is installed, and where. It has no final full stop.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string help() const;

 private:
  struct Wanted {
    model::FailedLoad load;
    Trouble trouble = Trouble::kAbsent;
    std::string_view found_at = {};  // A file of that very name.
  };

  [[nodiscard]] Wanted judge(const model::FailedLoad& load, std::string_view search_path) const;

  model::LibraryCopies installed_;
  std::vector<Wanted> wanted_;
};

}  // namespace gputrace::loader
