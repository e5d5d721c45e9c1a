
#include "viewer/privacy_options.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

struct Settings {
  std::string trace;
  std::string format = "text";
  bool all = false;
  bool check = false;
  PrivacyOptions privacy;
};

int write_report(const Settings& settings, const report::Report& report,
                 const diagnose::Diagnosis& original) {
  const int status =
      settings.check && original.verdict == diagnose::Diagnosis::Verdict::kFault ? 1 : 0;
  on_closed_pipe_exit_with(status);
  report::formats().at(settings.format)->write(report, stdout);
  return status;
}

int run_report(const Settings& settings) {
  const share::PrivacySettings privacy = settings.privacy.settings();
  const read::Run run = open_trace(settings.trace);
  const bool is_public =
      report::formats().at(settings.format)->audience == report::Format::Audience::kPublic;
  // --redact applies to every format.
  if ((is_public && privacy.redacts) || settings.privacy.has_redactions()) {
    share::Publisher publisher(run, privacy);
    const auto copy = publisher.copy(share::kMostPublicCalls);
    warn_if_diagnosis_differs(*copy);
    return write_report(settings, copy->report(settings.all), publisher.original());
  }
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
  return write_report(settings, {run, diagnosis, symbols, settings.all}, diagnosis);
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  std::vector<std::string> formats;
  for (const auto& [name, format] : report::formats()) formats.push_back(name);
  options.choice("--format", settings.format, formats,
                 "How to write it (default: text); markdown and html are redacted");
  options.flag("--all", settings.all,
               "Also show harmless failures, every finding and whole stacks");
  options.flag("--check", settings.check, "Exit with 1 if there is a GPU fault");
  settings.privacy.declare(options);
}

const Command kCommand(20, "report", "Name the call to blame, say why, and say what to do",
                       "gputrace report gputrace-4242-1234567 --format json", declare, run_report);

}  // namespace
}  // namespace gputrace::viewer
