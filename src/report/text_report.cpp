#include "report/text_report.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/environment.h"
#include "report/prose.h"
#include "report/ranks.h"
#include "report/terminal.h"
#include "symbols/kernel_names.h"
#include "symbols/python_frames.h"

namespace gputrace::report {
namespace {

using diagnose::Finding;

constexpr size_t kMostFindings = 4;
constexpr size_t kMostFrames = 8;
constexpr size_t kMostListed = 8;
constexpr std::string_view kGutter = "   |  ";

class TextWriter {
 public:
  TextWriter(const Report& report, std::FILE* stream)
      : report_(report), diagnosis_(report.diagnosis), out_(stream) {}

  void write() {
    if (diagnosis_.findings.empty()) write_all_clear();
    const size_t shown = limit(diagnosis_.findings.size(), kMostFindings);
    for (size_t index = 0; index < shown; ++index) {
      const Finding& finding = diagnosis_.findings[index];
      index != 0 && repeats_the_first(finding) ? write_repeat(finding)
                                               : write_finding(finding, index == 0);
    }
    if (report_.shows_all) write_harmless();
    write_processes();
    write_remarks();
    write_footer(diagnosis_.findings.size() - shown);
  }

 private:
  [[nodiscard]] size_t limit(size_t count, size_t most) const {
    return report_.shows_all ? count : std::min(count, most);
  }

  // Every worker of a Python program meets the same error on the same line.
  [[nodiscard]] bool repeats_the_first(const Finding& finding) const {
    const Finding& first = diagnosis_.findings.front();
    return !report_.shows_all && finding.rule == first.rule && finding.culprit && first.culprit &&
           finding.ending.process != first.ending.process &&
           symbols::is_python_program(*finding.ending.process) &&
           finding.headline() == first.headline() &&
           report_.symbols.location(finding.culprit->call) ==
               report_.symbols.location(first.culprit->call);
  }

  void write_repeat(const Finding& finding) {
    out_.paragraph("also:", Style::kError,
                   "the same in " + describe_process(*finding.ending.process));
    out_.end_line();
  }

  // A framework's message can fill ten lines, and each rank has its own copy.
  std::string describe_once(const read::Ending& ending, std::set<std::string>& told) const {
    constexpr size_t kLongMessage = 200;
    constexpr size_t kTellingStart = 60;
    std::string text = describe_ending(report_, ending);
    const std::optional<diagnose::Exception> exception = diagnose::Exception::of(ending);
    const std::string summary = exception ? exception->summary() : "";
    if (!report_.shows_all && summary.size() > kLongMessage && text.ends_with(summary) &&
        !told.insert(summary.substr(0, kTellingStart)).second)
      text.replace(text.size() - summary.size(), summary.size(), exception->type + ", as above");
    return text;
  }

  void write_all_clear() {
    const bool is_empty = diagnosis_.verdict == diagnose::Diagnosis::Verdict::kNothingRecorded;
    out_.paragraph(is_empty ? "nothing recorded:" : "no GPU fault:",
                   is_empty ? Style::kBold : Style::kGood, all_clear(report_));
    out_.paragraph("ending:", Style::kBold, describe_ending(report_, diagnosis_.ending));
    if (diagnosis_.ending.is_bad())
      write_stack(*diagnosis_.ending.process, diagnosis_.ending.stack, diagnosis_.ending.crashed());
    out_.end_line();
  }

  void write_finding(const Finding& finding, bool is_first) {
    const std::string_view label = is_first ? "cause:" : "also:";
    const std::string headline = !finding.headline().empty()        ? finding.headline()
                                 : finding.is_only_a_denial         ? "the GPU was not used"
                                 : finding.rule == "heap-corrupted" ? "the heap was corrupted"
                                 : finding.suspects.empty()         ? "no single call is to blame"
                                                                    : "one of several launches";
    const std::string tag = "[" + finding.rule + "]";
    const size_t used = label.size() + 1 + headline.size() + tag.size();
    out_.add(label, Style::kError).add(" ").add(headline, Style::kBold);
    out_.add(std::string(used + 2 < Terminal::kWidth ? Terminal::kWidth - used : 2, ' '))
        .add(tag, Style::kDim)
        .end_line();
    if (finding.culprit) {
      out_.add("  --> ", Style::kMarker)
          .add(locate_call(report_, finding.culprit->call))
          .end_line();
      write_arguments(with_short_kernel_name(*finding.culprit), finding.reason);
    }
    for (const std::string& line : finding.reason.excerpt)
      out_.add(kGutter, Style::kMarker).add(line).end_line();
    const bool confirmed = finding.reason.confidence == diagnose::Confidence::kConfirmed;
    out_.paragraph(confirmed ? "why (confirmed):" : "why (likely):", Style::kBold,
                   finding.reason.why);
    for (const read::Call& inner : finding.inner_failures) {
      out_.paragraph("inside it:", Style::kBold,
                     inner.name() + " returned " + diagnose::status_text(inner));
    }
    for (size_t index = 0; index < limit(finding.suspects.size(), kMostListed); ++index) {
      const model::CallInContext& suspect = finding.suspects[index];
      out_.paragraph(
          "suspect:", Style::kBold,
          fmt::format("{} at {}",
                      suspect.kernel.empty() ? suspect.call.name()
                                             : symbols::short_kernel_name(suspect.kernel),
                      locate_call(report_, suspect.call)));
    }
    for (const std::string& line : consequences(report_, finding))
      out_.paragraph("then:", Style::kBold, line);
    if (!finding.reason.help.empty()) out_.paragraph("help:", Style::kHelp, finding.reason.help);
    if (finding.culprit && (is_first || report_.shows_all))
      write_stack(*finding.culprit->call.process, finding.culprit->call.stack());
    if (const std::optional<read::Call>& other = finding.reason.other;
        other && (is_first || report_.shows_all)) {
      out_.paragraph("with:", Style::kBold,
                     fmt::format("{}, {}", other->name(), locate_call(report_, *other)));
      // Another rank mostly came by the same way.
      if (finding.ranks.empty() || report_.shows_all ||
          report_.symbols.location(*other) != report_.symbols.location(finding.culprit->call))
        write_stack(*other->process, other->stack());
    }

    out_.end_line();
  }

  void write_arguments(const model::CallInContext& culprit, const diagnose::Reason& reason) {
    std::string line;
    std::string marker;
    const auto flush = [&] {
      if (!line.empty()) out_.add(kGutter, Style::kMarker).add(line).end_line();
      if (!marker.empty()) out_.add(kGutter, Style::kMarker).add(marker, Style::kError).end_line();
      line.clear();
      marker.clear();
    };
    for (const model::Decoded& argument : culprit.arguments()) {
      if (!reason.shown.empty() && !report_.shows_all &&
          std::ranges::count(reason.shown, argument.name) == 0)
        continue;
      // Where an output would have gone means nothing to the author of a script.
      if (!report_.shows_all && argument.text.starts_with("&0x") &&
          argument.name != reason.marked && symbols::is_python_program(*culprit.call.process))
        continue;
      const std::string text =
          printable(argument.name + " = " +
                    model::to_text(argument, argument.text == culprit.kernel ? 120 : 80));
      const bool is_marked = argument.name == reason.marked;
      if (kGutter.size() + line.size() + 2 + text.size() +
              (is_marked ? reason.label.size() + 1 : 0) >
          Terminal::kWidth)
        flush();
      if (!line.empty()) line += "  ";
      if (is_marked)
        marker = std::string(line.size(), ' ') + std::string(text.size(), '^') + " " + reason.label;
      line += text;
    }
    flush();
  }

  void write_stack(const read::Process& process, const read::Value& stack,
                   bool has_crashed = false) {
    symbols::Frames frames = report_.symbols.frames(process, stack);
    if (!report_.shows_all) frames = abridged(process, std::move(frames), has_crashed);
    // A script's only line has been given already.
    if (std::ranges::count_if(frames, &symbols::Frame::is_python) <= 1 &&
        std::ranges::all_of(frames,
                            [](const auto& each) { return each.is_python || each.folded != 0; }))
      return;
    // The user's own frame is the point of a stack, however deep it lies.
    const size_t own = own_position(frames);
    const size_t shown = limit(frames.size(), kMostFrames);
    for (size_t index = 0; index < frames.size(); ++index) {
      if (index >= shown && index != own) continue;
      const std::string location =
          symbols::describe_location(frames[index], working_folder(process));
      out_.add(index == 0       ? "stack: "
               : index >= shown ? "   ... "
                                : "       ",
               Style::kBold)
          .add(location.substr(0, 240))
          .add(frames[index].inlined ? " (inlined)" : "", Style::kDim)
          .end_line();
    }
    if (shown < frames.size())
      out_.add(fmt::format("       ({} in all)", counted(frames.size(), "frame")), Style::kDim)
          .end_line();
  }

  void write_harmless() {
    for (const diagnose::SetAside& failure : diagnosis_.harmless) {
      const read::Call& call = failure.first.call;
      out_.paragraph(
          "harmless:", Style::kBold,
          fmt::format("{} returned {}{} at {}: {}", call.name(), diagnose::status_text(call),
                      failure.count > 1 ? fmt::format(" {} times,", grouped(failure.count)) : "",
                      locate_call(report_, call), failure.why));
    }
    if (diagnosis_.nested_failures != 0) {
      out_.paragraph("harmless:", Style::kBold,
                     counted(diagnosis_.nested_failures, "failure") +
                         " inside calls that succeeded (gputrace calls --failed lists them)");
    }
  }

  void write_ranks() {
    const std::vector<RankGroup> groups = group_ranks(diagnosis_.job);
    const size_t shown = limit(groups.size(), kMostListed);
    for (size_t index = 0; index < shown; ++index) {
      out_.paragraph(index == 0 ? "ranks:" : "      ", Style::kBold,
                     fmt::format("{}{} {}", numbered("rank", groups[index].numbers),
                                 groups[index].numbers.size() == 1 ? "" : ": each",
                                 groups[index].first->state),
                     9);
    }
    if (shown < groups.size()) out_.add("       and others (--all lists every process)").end_line();
  }

  void write_processes() {
    if (diagnosis_.endings.size() < 2) return;
    if (!report_.shows_all && has_job_verdict(diagnosis_)) return write_ranks();
    std::vector<read::Ending> endings = diagnosis_.endings;
    std::ranges::stable_sort(endings, {}, [](const read::Ending& ending) {
      return std::pair(!ending.is_bad(), ending.process->rank());
    });
    std::set<std::string> told;
    describe_once(diagnosis_.ending, told);
    const size_t shown = limit(endings.size(), kMostListed);
    for (size_t index = 0; index < shown; ++index) {
      out_.paragraph(index == 0 ? "processes:" : "          ", Style::kBold,
                     fmt::format("{} ({})", describe_once(endings[index], told),
                                 counted(recorded_calls(*endings[index].process), "call")),
                     13);
    }
    if (const size_t others = endings.size() - shown + trimmed_processes(report_.run))
      out_.add(fmt::format("           and {} more", others)).end_line();
  }

  void write_remarks() {
    for (const std::string& lead : diagnosis_.leads) out_.paragraph("lead:", Style::kBold, lead);
    for (const std::string& note : diagnosis_.notes) out_.paragraph("note:", Style::kBold, note);
    for (const std::string& suspicion : diagnosis_.suspicions) {
      if (report_.shows_all) out_.paragraph("possible:", Style::kBold, suspicion);
    }
    for (const std::string& gap : diagnosis_.not_seen)
      out_.paragraph("not seen:", Style::kBold, gap);
    for (const std::string& warning : warnings(report_))
      out_.paragraph("warning:", Style::kError, warning);
    const std::vector<read::OtherRun>& others = report_.run.others;
    for (size_t index = others.size() - limit(others.size(), kMostListed); index < others.size();
         ++index) {
      const auto started =
          static_cast<std::time_t>(others[index].started_ns / 1'000'000'000 % 100'000'000'000);
      out_.paragraph("other run:", Style::kBold,
                     fmt::format("{} ({:%F %T}, {})", others[index].file, fmt::localtime(started),
                                 others[index].command.substr(0, 60)));
    }
  }

  void write_footer(size_t hidden_findings) {
    uint64_t harmless = diagnosis_.nested_failures;
    for (const diagnose::SetAside& failure : diagnosis_.harmless) harmless += failure.count;
    std::vector<std::string> hidden;
    if (hidden_findings != 0) hidden.push_back(counted(hidden_findings, "more finding"));
    if (harmless != 0 && !report_.shows_all)
      hidden.push_back(counted(harmless, "harmless failure"));
    const size_t suspicions = report_.shows_all ? 0 : diagnosis_.suspicions.size();
    if (suspicions != 0) hidden.push_back(counted(suspicions, "slight suspicion"));
    std::string text =
        hidden.empty() ? ""
                       : fmt::format("{} hidden (--all shows {}). ", listed(hidden),
                                     hidden_findings + harmless + suspicions == 1 ? "it" : "them");
    if (!diagnosis_.findings.empty())
      text += "More: gputrace explain " + diagnosis_.findings.front().rule;
    if (!text.empty()) out_.paragraph("", Style::kPlain, text);
  }

  const Report& report_;
  const diagnose::Diagnosis& diagnosis_;
  Terminal out_;
};

void write_text(const Report& report, std::FILE* stream) {
  write_diagnosis_text(report, stream);
  write_environment_text(report, stream);
}

const Format kFormat("text", Format::Audience::kOwner, write_text);

}  // namespace

void write_diagnosis_text(const Report& report, std::FILE* stream) {
  TextWriter(report, stream).write();
}

void write_environment_text(const Report& report, std::FILE* stream) {
  Terminal out(stream);
  const std::vector<EnvironmentLine> lines = environment_lines(report);
  if (!lines.empty()) out.end_line();
  for (const EnvironmentLine& line : lines)
    out.paragraph(fmt::format("{:<10}", line.label + ":"), Style::kDim, line.text, 11);
}

}  // namespace gputrace::report
