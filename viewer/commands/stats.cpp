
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

int run_stats(const Settings& settings) {
  const read::Run run = open_trace(settings.trace);
  symbols::Symbolizer symbols;
  const report::Totals totals(run, symbols);
  settings.format == "json" ? report::write_totals_json(totals, stdout)
                            : report::write_totals_text(totals, settings.all, stdout);
  return 0;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.choice("--format", settings.format, {"text", "json"}, "How to write it (default: text)");
  options.flag("--all", settings.all, "Show every row of each table, as JSON always does");
}

const Command kCommand(41, "stats", "Total the calls, kernels, copies and device memory",
                       "gputrace stats gputrace-4242-1234567", declare, run_stats);

}  // namespace
}  // namespace gputrace::viewer
