#include "diagnose/quotations.h"

#include <fmt/format.h>

#include <algorithm>

namespace gputrace::diagnose {
namespace {

constexpr size_t kMostLines = 3;
constexpr size_t kLongestLine = 400;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::string_view line : split(text, "\n")) {
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    line.remove_prefix(line.rfind('\r') + 1);  // A progress bar overwrites itself.
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

constexpr size_t kMostVendorLines = 6;

// "[12:00:01.5][4242][API][E] Text": a clock, a thread, a source and a level, which help nobody.
std::string_view without_log_fields(std::string_view line) {
  constexpr int kFields = 4;
  if (line.size() < 2 || line[0] != '[' || line[1] < '0' || line[1] > '9') return line;
  for (int field = 0; field < kFields && line.starts_with('['); ++field) take_until(line, ']');
  return trimmed(line);
}

// "Returning 100 (STATUS) from FUNCTION"
bool only_repeats_status(std::string_view line) {
  const std::vector<std::string_view> words = split(line);
  return words.size() == 5 && words[0] == "Returning" && words[3] == "from";
}

void add_lines(std::string_view speaker, std::string_view text, std::vector<std::string>& lines) {
  for (const std::string_view whole : split(text, "\n")) {
    const std::string_view line = without_log_fields(trimmed(whole));
    const std::string quote = fmt::format("{} says: {}", speaker, line.substr(0, kLongestLine));
    if (lines.size() < kMostVendorLines && !line.empty() && !only_repeats_status(line) &&
        std::ranges::count(lines, quote) == 0)
      lines.push_back(quote);
  }
}

void add_notes(const read::Call& call, std::vector<std::string>& lines) {
  for (const read::Value& text : call.notes().all("vendor_text"))
    add_lines(api::is(call.signature->library, Word::kLayered) ? call.signature->library->title
                                                               : "the driver",
              text.text(), lines);
}

}  // namespace

bool is_device_assertion(std::string_view line) {
  return contains(line, "block: [") && contains(line, "Assertion");
}

read::Value kept_stderr(const read::Run& run) {
  for (const read::Process* launcher : run.launchers) {
    if (const read::Value kept = launcher->fact("stderr")) return kept["text"];
  }
  return {};
}

std::string_view last_line_of_stderr(const read::Run& run) {
  const std::vector<std::string_view> lines = lines_of(kept_stderr(run).text());
  return lines.empty() ? std::string_view() : lines.back();
}

void quote_stderr(const read::Run& run, Diagnosis& diagnosis) {
  std::vector<std::string_view> lines = lines_of(kept_stderr(run).text());
  // Every thread prints the same one, and the first that was kept may have lost its start.
  if (const auto found = std::find_if(lines.rbegin(), lines.rend(), is_device_assertion);
      found != lines.rend()) {
    lines = {*found};
  } else if (!diagnosis.ending.is_bad() || diagnosis.ending.details["exception"]) {
    return;
  }
  std::vector<std::string>& quotes =
      diagnosis.findings.empty() ? diagnosis.notes : diagnosis.findings.front().reason.excerpt;
  for (const std::string_view line : std::span(lines).last(std::min(lines.size(), kMostLines)))
    quotes.push_back("stderr says: " + std::string(line.substr(0, kLongestLine)));
}

void quote_vendors(Finding& finding) {
  std::vector<std::string> lines;
  if (finding.culprit) add_notes(finding.culprit->call, lines);
  const bool was_reported_later = finding.reason.blames || finding.reason.call_is_innocent;
  if (was_reported_later && !finding.consequences.empty())
    add_notes(finding.consequences.front().call, lines);
  // An OpenCL driver may speak from a thread of its own, while the call or its work is under way.
  if (finding.culprit) {
    const read::Call& call = finding.culprit->call;
    for (const read::Value& notice : call.process->facts("opencl_notice")) {
      const uint64_t time_ns = call.process->time_ns(notice["ticks"].number());
      if (time_ns >= call.start_ns && (time_ns <= call.end_ns || !call.failed()))
        add_lines("the driver", notice["vendor_text"].text(), lines);
    }
  }
  std::ranges::move(lines, std::back_inserter(finding.reason.excerpt));
}

}  // namespace gputrace::diagnose
