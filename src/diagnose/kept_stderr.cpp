#include "diagnose/kept_stderr.h"

#include <algorithm>

namespace gputrace::diagnose {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMostLines = 3;
constexpr size_t kLongestLine = 400;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    line.remove_prefix(line.rfind('\r') + 1);  // A progress bar overwrites itself.
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

// "file:line: function: block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed."
bool is_device_assertion(std::string_view line) {
  return line.find("block: [") != kNowhere && line.find("Assertion") != kNowhere;
}

}  // namespace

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

}  // namespace gputrace::diagnose
