#include <memory>

#include "report/totals.h"
#include "viewer/command.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

struct Settings {
  std::string trace;
  std::string format = "text";
  bool all = false;
};

std::function<int()> define(Options& options) {
  const auto settings = std::make_shared<Settings>();
  options.trace(settings->trace);
  options.choice("--format", settings->format, {"text", "json"}, "How to write it (default: text)");
  options.flag("--all", settings->all, "Show every row of each table, as JSON always does");
  return [settings] {
    const read::Run run = open_trace(settings->trace);
    symbols::Symbolizer symbols;
    const report::Totals totals(run, symbols);
    settings->format == "json" ? report::write_totals_json(totals, stdout)
                               : report::write_totals_text(totals, settings->all, stdout);
    return 0;
  };
}

const Command kCommand(41, "stats", "Total the calls, kernels, copies and device memory",
                       "gputrace stats gputrace-4242-1234567", define);

}  // namespace
}  // namespace gputrace::viewer
