#include <fmt/format.h>

#include "viewer/command.h"
#include "viewer/settings_table.h"

namespace gputrace::viewer {
namespace {

int print_settings() {
  fmt::print(
      "# Settings\n\n"
      "`gputrace settings` prints this page. A value that the recorder cannot understand gets one\n"
      "warning on stderr, and the default.\n\n"
      "| Variable | Default | Meaning |\n|---|---|---|\n");
  for (const Setting& setting : kSettings)
    fmt::print("| `{}` | {} | {} |\n", setting.name, setting.by_default, setting.meaning);
  return 0;
}

const Command kCommand(89, "settings", "List the environment variables", "gputrace settings",
                       print_settings);

}  // namespace
}  // namespace gputrace::viewer
