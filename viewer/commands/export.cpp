
#include "report/perfetto.h"
#include "viewer/command.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

struct Settings {
  std::string trace;
  std::string format = "perfetto";
};

int run_export(const Settings& settings) {
  const read::Run run = open_trace(settings.trace);
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
  report::write_perfetto({run, diagnosis, symbols}, stdout);
  return 0;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.choice("--format", settings.format, {"perfetto"},
                 "Chrome trace JSON, which Perfetto opens (the default)");
}

const Command kCommand(43, "export", "Write a timeline for Perfetto",
                       "gputrace export gputrace-4242-1234567 --format perfetto > timeline.json",
                       declare, run_export);

}  // namespace
}  // namespace gputrace::viewer
