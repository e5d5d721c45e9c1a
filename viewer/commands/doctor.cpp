#include <fmt/format.h>

#include "installation/compatibility.h"
#include "read/input_error.h"
#include "viewer/command.h"
#include "viewer/doctor/output.h"

namespace gputrace::viewer {
namespace {

constexpr uint64_t kLongestWaitSeconds = 3600;

struct Settings {
  std::vector<std::string> files;
  std::vector<std::string> gpus;
  std::string format = "text";
  uint64_t timeout_seconds = 10;
  bool check = false;
};

int run_doctor(const Settings& settings) {
  std::vector<int> capabilities;
  for (const std::string& word : settings.gpus) {
    const std::optional<int> capability = model::parse_capability(word);
    if (!capability) {
      throw read::InputError(
          fmt::format("--gpu takes a compute capability, such as 8.6 or sm_86, and not \"{}\". "
                      "nvidia-smi --query-gpu=compute_cap --format=csv shows it.",
                      word));
    }
    capabilities.push_back(*capability);
  }
  if (!capabilities.empty() && settings.files.empty())
    throw read::InputError(
        "--gpu needs a file to judge, as in: gputrace doctor --gpu 8.6 ./program");
  if (settings.timeout_seconds == 0 || settings.timeout_seconds > kLongestWaitSeconds)
    throw read::InputError(fmt::format("--timeout takes 1 to {} seconds.", kLongestWaitSeconds));
  const doctor::Examination examination =
      doctor::examine(settings.files, capabilities, std::chrono::seconds(settings.timeout_seconds));
  (settings.format == "json" ? write_examination_json : write_examination_text)(examination,
                                                                                stdout);
  return settings.check && examination.found_fault() ? 1 : 0;
}

void declare(Options& options, Settings& settings) {
  options.texts("FILE", settings.files,
                "Programs, libraries, objects, fatbins or PTX, or the folders of Python "
                "environments or packages; none is run");
  options.texts(
      "--gpu", settings.gpus,
      "Judge the files for this compute capability, such as 8.6, and not for the GPUs here");
  options.choice("--format", settings.format, {"text", "json"}, "How to write it (default: text)");
  options.number("--timeout", settings.timeout_seconds,
                 "Seconds to wait for a driver (default: 10)");
  options.flag("--check", settings.check,
               "Exit 1 if a file cannot run; with no file, if the machine has a problem");
}

const Command kCommand(75, "doctor",
                       "Say whether this machine and these binaries fit together, with no trace",
                       "gputrace doctor --gpu 8.6 ./program", declare, run_doctor);

}  // namespace
}  // namespace gputrace::viewer
