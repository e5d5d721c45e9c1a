#include "diagnose/vendor_text.h"

#include <fmt/format.h>

#include <algorithm>

namespace gputrace::diagnose {
namespace {

constexpr size_t kMostLines = 6;
constexpr size_t kLongestLine = 400;

void add_lines(std::string_view speaker, std::string_view text, std::vector<std::string>& lines) {
  while (!text.empty() && lines.size() < kMostLines) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
    const std::string quote = fmt::format("{} says: {}", speaker, line.substr(0, kLongestLine));
    if (!line.empty() && std::ranges::count(lines, quote) == 0) lines.push_back(quote);
  }
}

void add_notes(const read::Call& call, std::vector<std::string>& lines) {
  for (const read::Value& text : call.notes().all("vendor_text"))
    add_lines(api::is(call.signature->library, Word::kLayered) ? call.signature->library->title
                                                               : "the driver",
              text.text(), lines);
}

}  // namespace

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
