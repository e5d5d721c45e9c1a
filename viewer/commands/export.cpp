#include <memory>

#include "report/perfetto.h"
#include "viewer/command.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

struct Settings {
  std::string trace;
  std::string format = "perfetto";
};

std::function<int()> define(Options& options) {
  const auto settings = std::make_shared<Settings>();
  options.trace(settings->trace);
  options.choice("--format", settings->format, {"perfetto"},
                 "Chrome trace JSON, which Perfetto opens (the default)");
  return [settings] {
    const read::Run run = open_trace(settings->trace);
    symbols::Symbolizer symbols;
    const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
    report::write_perfetto({run, diagnosis, symbols}, stdout);
    return 0;
  };
}

const Command kCommand(43, "export", "Write a timeline for Perfetto",
                       "gputrace export gputrace-4242-1234567 --format perfetto > timeline.json",
                       define);

}  // namespace
}  // namespace gputrace::viewer
