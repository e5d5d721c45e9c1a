
#include "report/html/page.h"
#include "viewer/privacy_options.h"
#include "viewer/python_threads.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

struct Settings {
  std::string trace;
  std::vector<std::string> dumps;
  std::string format = "text";
  bool all = false;
  bool check = false;
  bool requires_gpu = false;
  bool skips_races = false;
  PrivacyOptions privacy;

  [[nodiscard]] diagnose::Races races() const {
    return skips_races ? diagnose::Races::kLeftOut : diagnose::Races::kLookedFor;
  }
};

// Also what a closed pipe exits with.
int exit_status(const Settings& settings, const diagnose::Diagnosis& diagnosis) {
  const bool is_fault = diagnosis.verdict == diagnose::Diagnosis::Verdict::kFault;
  const bool lacks_gpu = settings.requires_gpu && !diagnosis.did_work;
  if (lacks_gpu) say("--require-gpu is not met: no kernel or copy ran through a traced API.");
  const int status = lacks_gpu || (is_fault && (settings.check || settings.requires_gpu)) ? 1 : 0;
  on_closed_pipe_exit_with(status);
  return status;
}

// A post is all in view. A page has a table of calls, which nobody reads through.
int write_public(const Settings& settings, const read::Run& run,
                 const share::PrivacySettings& privacy) {
  // Enough for the calls and the processes that a post lists.
  constexpr share::Amount kForAPost = {1000, 100};
  const bool is_page = settings.format == "html";
  share::Publisher publisher(run, privacy, settings.all, settings.races());
  share::Amount amount = is_page ? share::usual_amount(run) : kForAPost;
  if (settings.all) amount.processes = SIZE_MAX;
  const auto copy = publisher.excerpt(amount);
  warn_if_diagnosis_differs(*copy);
  const std::string text =
      report::to_string(copy->report(settings.all), report::formats().at(settings.format)->write);
  const int status = exit_status(settings, publisher.original());
  std::fwrite(text.data(), 1, text.size(), stdout);
  flush_output();
  if (is_page)
    show_unseen("the page", copy->allow_list.unseen(report::html::text_in_view(text)), privacy);
  return status;
}

int run_report(const Settings& settings) {
  share::PrivacySettings privacy = settings.privacy.settings();
  read::Run run = open_trace(settings.trace, settings.dumps);
  attach_python_threads(run);
  const report::Format& format = *report::formats().at(settings.format);
  if (format.audience == report::Format::Audience::kPublic && privacy.redacts)
    return write_public(settings, run, privacy);
  // --redact applies to every format.
  if (settings.privacy.has_redactions()) {
    privacy.asked.all_text = true;
    share::Publisher publisher(run, privacy, false, settings.races());
    const auto copy = publisher.copy(share::kGreatestAmount);
    warn_if_diagnosis_differs(*copy);
    const int status = exit_status(settings, publisher.original());
    format.write(copy->report(settings.all), stdout);
    return status;
  }
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols, settings.races());
  const int status = exit_status(settings, diagnosis);
  format.write({run, diagnosis, symbols, settings.all}, stdout);
  return status;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.texts("--core", settings.dumps, kCoreHelp);
  std::vector<std::string> formats;
  for (const auto& [name, format] : report::formats()) formats.push_back(name);
  options.choice("--format", settings.format, formats,
                 "How to write it (default: text); markdown and html are redacted");
  options.flag("--all", settings.all,
               "Also show harmless failures, slight suspicions, every finding and whole stacks");
  options.flag("--no-races", settings.skips_races,
               "Do not look for races, or other faults in which every call succeeds");
  options.flag("--check", settings.check, "Exit with 1 if there is a GPU fault");
  options.flag("--require-gpu", settings.requires_gpu,
               "As --check, and exit with 1 also if no kernel or copy ran");
  settings.privacy.declare(options);
}

const Command kCommand(20, "report", "Name the call to blame, say why, and say what to do",
                       "gputrace report gputrace-4242-1234567 --format json", declare, run_report);

}  // namespace
}  // namespace gputrace::viewer
