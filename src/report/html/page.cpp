#include "report/html/page.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <kainjow/mustache.hpp>

#include "report/environment.h"
#include "report/html/assets.h"
#include "report/html/page_data.h"
#include "report/html/selection.h"
#include "report/prose.h"
#include "report/terminal.h"
#include "symbols/kernel_names.h"

// Fills in page.html. The diagnosis is ordinary markup, so that it can be read without scripts.
namespace gputrace::report::html {
namespace {

using diagnose::Finding;
using Data = kainjow::mustache::data;
using List = kainjow::mustache::list;
using Object = kainjow::mustache::object;
using Verdict = diagnose::Diagnosis::Verdict;

constexpr size_t kMostListed = 50;
constexpr size_t kMostFrames = 8;
constexpr size_t kLongestText = 4'000;

// The template escapes markup; this deals with the rest. Empty text turns its section off.
Data text(std::string_view words) {
  if (words.empty()) return Data(false);
  return printable(words.substr(0, kLongestText)) + (words.size() > kLongestText ? "..." : "");
}

Data row(std::string_view label, std::string_view words, bool is_marked = false) {
  return Object{{"label", text(label)}, {"text", text(words)}, {"marked", Data(is_marked)}};
}

// Wrapped, so that the template can leave out the frame around an empty list.
Data section(List rows, size_t most = kMostListed) {
  if (rows.empty()) return Data(false);
  if (const size_t count = rows.size(); count > most) {
    rows.resize(most);
    rows.push_back(row("", fmt::format("and {} more", grouped(count - most))));
  }
  return Object{{"rows", std::move(rows)}};
}

Data stack_data(const Report& report, const read::Process& process, const read::Value& stack,
                bool has_crashed = false) {
  symbols::Frames frames = report.symbols.frames(process, stack);
  if (!report.shows_all) frames = abridged(process, std::move(frames), has_crashed);
  const symbols::Frame* own = symbols::users_frame(frames);
  List rows;
  for (const symbols::Frame& frame : frames) {
    const std::string location = symbols::describe_location(frame, working_folder(process));
    rows.push_back(
        row("", location.substr(0, 240) + (frame.inlined ? " (inlined)" : ""), &frame == own));
  }
  const size_t through_own = own == nullptr ? 0 : static_cast<size_t>(own - frames.data()) + 1;
  return section(std::move(rows), report.shows_all ? SIZE_MAX : std::max(kMostFrames, through_own));
}

Data arguments_data(const Report& report, const Finding& finding) {
  const diagnose::Reason& reason = finding.reason;
  List rows;
  for (const model::Decoded& argument : with_short_kernel_name(*finding.culprit).arguments()) {
    if (!reason.shown.empty() && !report.shows_all &&
        std::ranges::count(reason.shown, argument.name) == 0)
      continue;
    const bool is_marked = argument.name == reason.marked;
    rows.push_back(row(argument.name, model::to_text(argument, 120), is_marked));
    rows.back().set("remark", text(is_marked ? reason.label : ""));
  }
  return section(std::move(rows));
}

Data other_call_data(const Report& report, const Finding& finding) {
  if (!finding.reason.other) return Data(false);
  const read::Call& call = *finding.reason.other;
  return Object{{"name", text(call.name())},
                {"place", text(locate_call(report, call))},
                {"stack", stack_data(report, *call.process, call.stack())}};
}

Data finding_data(const Report& report, size_t index) {
  const Finding& finding = report.diagnosis.findings[index];
  const bool confirmed = finding.reason.confidence == diagnose::Confidence::kConfirmed;
  List chain;
  for (const read::Call& inner : finding.inner_failures)
    chain.push_back(row("Inside it", inner.name() + " returned " + diagnose::status_text(inner)));
  for (const model::CallInContext& suspect : finding.suspects) {
    const std::string name =
        suspect.kernel.empty() ? suspect.call.name() : symbols::short_kernel_name(suspect.kernel);
    if (chain.size() < kMostListed)
      chain.push_back(row("Suspect", name + " at " + locate_call(report, suspect.call)));
  }
  for (const std::string& line : consequences(report, finding)) chain.push_back(row("Then", line));
  List excerpt;
  for (const std::string& line : finding.reason.excerpt) excerpt.push_back(row("", line));
  const read::Call* call = finding.culprit ? &finding.culprit->call : nullptr;
  return Object{
      {"index", std::to_string(index)},
      {"first", Data(index == 0)},
      {"rule", text(finding.rule)},
      {"confidence", confirmed ? "confirmed" : "likely"},
      {"headline", text(!finding.headline().empty() ? finding.headline()
                        : finding.suspects.empty()  ? "No single call is to blame"
                                                    : "One of several launches is to blame")},
      {"place", text(call == nullptr ? "" : locate_call(report, *call))},
      {"other", other_call_data(report, finding)},
      {"why", text(finding.reason.why)},
      {"help", text(finding.reason.help)},
      {"chain", section(std::move(chain), 2 * kMostListed)},
      {"excerpt", section(std::move(excerpt))},
      {"has_evidence", Data(call != nullptr)},
      {"arguments", call == nullptr ? Data(false) : arguments_data(report, finding)},
      {"stack", call == nullptr ? Data(false) : stack_data(report, *call->process, call->stack())}};
}

Data all_clear_data(const Report& report) {
  const read::Ending& ending = report.diagnosis.ending;
  if (!report.diagnosis.findings.empty()) return Data(false);
  const bool is_empty = report.diagnosis.verdict == Verdict::kNothingRecorded;
  return Object{
      {"tone",
       is_empty || ending.is_bad() || ending.kind != read::Ending::Kind::kExit ? "plain" : "good"},
      {"headline", is_empty ? "Nothing recorded" : "No GPU fault"},
      {"why", text(all_clear(report))},
      {"ending", text(describe_ending(report, ending))},
      {"stack", ending.is_bad()
                    ? stack_data(report, *ending.process, ending.stack, ending.crashed())
                    : Data(false)}};
}

Data remarks_data(const Report& report, const PageData& page) {
  const diagnose::Diagnosis& diagnosis = report.diagnosis;
  List rows;
  if (diagnosis.findings.size() > kMostFindings) {
    rows.push_back(
        row("left out", counted(diagnosis.findings.size() - kMostFindings, "more finding") +
                            "; gputrace report --all lists them"));
  }
  if (const uint64_t left_out = page.left_out_calls + report.run.trimmed_calls()) {
    rows.push_back(
        row("left out",
            fmt::format("{}, to keep this page small. It holds {}: the start and the end of the "
                        "run, the first failures, and the calls around each finding. The diagnosis "
                        "used them all, and gputrace calls lists them all.",
                        counted(left_out, "call"), grouped(page.shown_calls))));
  }
  if (report.run.trimmed_calls() != 0) {
    rows.push_back(row("left out",
                       "memory that was allocated and freed among those calls may be missing from "
                       "the timeline; gputrace stats gives the true peak"));
  }
  if (const size_t count = trimmed_processes(report.run))
    rows.push_back(row("left out", grouped(count) + " of the processes that ended well"));
  if (page.left_out_activities != 0) {
    rows.push_back(
        row("left out",
            grouped(page.left_out_activities) +
                " of the kernels and copies that the GPU ran; gputrace export has them all"));
  }
  for (const std::string& warning : warnings(report)) rows.push_back(row("warning", warning, true));
  for (const std::string& lead : diagnosis.leads) rows.push_back(row("lead", lead));
  for (const std::string& note : diagnosis.notes) rows.push_back(row("note", note));
  for (const std::string& gap : diagnosis.not_seen) rows.push_back(row("not seen", gap));
  return section(std::move(rows));
}

Data harmless_data(const Report& report) {
  List rows;
  for (const diagnose::SetAside& failure : report.diagnosis.harmless) {
    const read::Call& call = failure.first.call;
    rows.push_back(
        row(counted(failure.count, "time"),
            fmt::format("{} returned {} at {}: {}", call.name(), diagnose::status_text(call),
                        locate_call(report, call), failure.why)));
  }
  return section(std::move(rows));
}

Data processes_data(const Report& report) {
  std::vector<read::Ending> endings = report.diagnosis.endings;
  if (endings.size() < 2) return Data(false);
  std::ranges::stable_partition(endings, &read::Ending::is_bad);
  List rows;
  for (const read::Ending& ending : endings) {
    rows.push_back(row(counted(recorded_calls(*ending.process), "call"),
                       describe_ending(report, ending), ending.is_bad()));
  }
  return section(std::move(rows));
}

// Each rank to blame has a column, and the first few of each other kind.
Data ranks_data(const Report& report) {
  using diagnose::Job;
  constexpr size_t kMostColumns = 32;
  const Job& job = report.diagnosis.job;
  if (job.ranks.size() < 2) return Data(false);
  std::map<std::pair<Job::Part, std::string_view>, size_t> alike_counts;
  std::vector<std::pair<size_t, const Job::Rank*>> ranks;
  ranks.reserve(job.ranks.size());
  for (const Job::Rank& rank : job.ranks) {
    const size_t alike = ++alike_counts[{rank.part, rank.state}];
    ranks.emplace_back(rank.part == Job::Part::kCause ? 0 : alike, &rank);
  }
  std::ranges::stable_sort(ranks, {}, &decltype(ranks)::value_type::first);
  ranks.resize(std::min(ranks.size(), kMostColumns));
  std::ranges::sort(ranks, {}, [](const auto& each) {
    return std::pair(each.second->part, each.second->number);
  });
  List columns;
  for (const auto& [unused, rank] : ranks) {
    List steps;
    for (const Job::Step& step : rank->latest) steps.push_back(row("", step.text, step.is_stuck));
    columns.emplace_back(Object{{"name", fmt::format("Rank {}", rank->number)},
                                {"to_blame", Data(rank->part == Job::Part::kCause)},
                                {"state", text(rank->state)},
                                {"steps", section(std::move(steps))}});
  }
  const size_t others = job.ranks.size() - ranks.size();
  return Object{{"columns", std::move(columns)},
                {"others", text(others == 0 ? "" : counted(others, "more rank") + " left out")}};
}

std::string command_of(const Report& report) {
  const read::Process* process =
      report.run.launchers.empty() ? main_process(report) : report.run.launchers.front();
  return process == nullptr ? "" : fmt::to_string(fmt::join(process->command(), " "));
}

void write_page(const Report& report, std::FILE* stream) {
  const diagnose::Diagnosis& diagnosis = report.diagnosis;
  PageData page = PageData::of(report);
  List findings;
  for (size_t index = 0; index < std::min(diagnosis.findings.size(), kMostFindings); ++index)
    findings.push_back(finding_data(report, index));
  List environment;
  for (const EnvironmentLine& line : environment_lines(report))
    environment.push_back(row(line.label, line.text));
  const auto started = static_cast<std::time_t>(report.run.started_ns() / 1'000'000'000);
  constexpr std::array kTitles = {"GPU fault", "no GPU fault", "nothing recorded"};
  const Data data = Object{
      {"title", text(!diagnosis.findings.empty() && !diagnosis.findings.front().headline().empty()
                         ? diagnosis.findings.front().headline()
                         : kTitles.at(static_cast<size_t>(diagnosis.verdict)))},
      {"command", text(command_of(report))},
      {"started", text(started == 0 ? "" : fmt::format("{:%F %R} UTC", fmt::gmtime(started)))},
      {"call_count", counted(report.run.call_count() + report.run.trimmed_calls(), "call")},
      {"findings", std::move(findings)},
      {"all_clear", all_clear_data(report)},
      {"harmless", harmless_data(report)},
      {"ranks", ranks_data(report)},
      {"processes", processes_data(report)},
      {"environment", section(std::move(environment))},
      {"remarks", remarks_data(report, page)},
      {"has_calls", Data(page.shown_calls != 0)},
      {"data", std::move(page.json)},
      {"style", kAssets.style},
      {"style_hash", kAssets.style_hash},
      {"script", kAssets.script},
      {"script_hash", kAssets.script_hash}};
  kainjow::mustache::mustache(kAssets.page_template).render(data, [&](const std::string& part) {
    std::fwrite(part.data(), 1, part.size(), stream);
  });
}

const Format kFormat("html", Format::Audience::kPublic, write_page);

}  // namespace

std::string text_in_view(std::string_view page) {
  constexpr std::array<std::pair<std::string_view, char>, 5> kEntities = {
      {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}}};
  page.remove_prefix(std::min(page.find("</style>"), page.size()));
  page = page.substr(0, page.find("<script"));
  std::string text;
  while (!page.empty()) {
    const auto* entity = std::ranges::find_if(
        kEntities, [&](const auto& each) { return page.starts_with(each.first); });
    if (page.front() == '<') {
      take_until(page, '>');
      text += ' ';
    } else {
      text += entity == kEntities.end() ? page.front() : entity->second;
      page.remove_prefix(entity == kEntities.end() ? 1 : entity->first.size());
    }
  }
  return text;
}

}  // namespace gputrace::report::html
