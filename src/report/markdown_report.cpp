// A post for GitHub or a forum. Whatever came from the program is inside code, where neither
// Markdown nor a site's additions to it (mentions, links, emoji, BBCode) have any effect.
#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "read/call_stream.h"
#include "report/call_lines.h"
#include "report/text_report.h"

namespace gputrace::report {
namespace {

using read::Call;

// Discourse takes 32,000 characters. These add up to less than 30,000 with the longest fences.
constexpr size_t kMostDiagnosisBytes = 17'000;
constexpr size_t kMostCallsBytes = 3'000;
constexpr size_t kMostEnvironmentBytes = 5'000;
constexpr size_t kLongestLine = 400;
constexpr size_t kCallsShown = 6;
constexpr size_t kLongestCall = 120;

// Never in the middle of a character.
std::string shortened(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && (static_cast<uint8_t>(text[most]) & 0xc0U) == 0x80) --most;
  return std::string(text.substr(0, most)) + "...";
}

// More backticks than `text` has in a row, so that it cannot end its own code.
std::string fence_for(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (contains(text, fence)) fence += '`';
  return fence;
}

std::string code_span(std::string_view text) {
  const std::string safe = shortened(printable(text), kLongestCall);
  const std::string fence = fence_for(safe, 1);
  return fence.size() == 1 ? fmt::format("`{}`", safe) : fmt::format("{0} {1} {0}", fence, safe);
}

// `lines` have been through a Terminal. Empty if they are.
std::string code_block(std::string_view lines, size_t most_bytes) {
  lines.remove_prefix(std::min(lines.size(), lines.find_first_not_of('\n')));
  lines = lines.substr(0, lines.find_last_not_of('\n') + 1);
  std::string body;
  while (!lines.empty() && body.size() + kLongestLine < most_bytes)
    body += shortened(take_until(lines, '\n'), kLongestLine) + '\n';
  if (!lines.empty())
    body += fmt::format(
        "({} cut to fit a post)\n",
        counted(static_cast<uint64_t>(std::ranges::count(lines, '\n')) + 1, "more line"));
  return body.empty() ? "" : fmt::format("{0}text\n{1}{0}\n", fence_for(body, 3), body);
}

std::string title(const diagnose::Diagnosis& diagnosis) {
  if (diagnosis.verdict == diagnose::Diagnosis::Verdict::kNothingRecorded)
    return "nothing recorded";
  if (diagnosis.findings.empty()) return "no GPU fault";
  const diagnose::Finding& finding = diagnosis.findings.front();
  if (finding.rule.starts_with("job-")) return code_span(finding.headline());
  if (!finding.culprit) return "a GPU fault, " + code_span(finding.rule);
  const Call& call = finding.culprit->call;
  return call.failed()
             ? code_span(call.name()) + " returned " + code_span(diagnose::status_text(call))
             : code_span(finding.headline());
}

// The outermost calls up to the culprit on its thread; with no culprit, the last before the ending.
std::deque<model::CallInContext> calls_before(const diagnose::Diagnosis& diagnosis) {
  const Call* culprit = diagnosis.culprit() == nullptr ? nullptr : &diagnosis.culprit()->call;
  const read::Process* process = culprit != nullptr ? culprit->process : diagnosis.ending.process;
  std::deque<model::CallInContext> calls;
  if (process == nullptr) return calls;
  // Putting a call in context is slow, so the calls are picked first.
  std::deque<Call> picked;
  const std::array processes = {process};
  read::for_each_call(processes, read::Order::kEntry, [&](const Call& call) {
    const bool is_before =
        culprit == nullptr || (call.thread == culprit->thread && call.number <= culprit->number);
    if (!is_before || (call.depth != 0 && (culprit == nullptr || !call.is(*culprit)))) return;
    picked.push_back(call);
    if (picked.size() > kCallsShown) picked.pop_front();
  });
  model::Model model(*process);
  read::for_each_call(processes, read::Order::kEntry, [&](const Call& call) {
    if (calls.size() == picked.size()) return;
    if (call.is(picked[calls.size()])) calls.push_back(model.in_context(call));
    model.apply(model.lower(call));
  });
  return calls;
}

void write_calls_before(const Report& report, std::FILE* stream) {
  const model::CallInContext* culprit = report.diagnosis.culprit();
  Terminal out(stream);
  for (const model::CallInContext& seen : calls_before(report.diagnosis)) {
    const bool is_culprit = culprit != nullptr && seen.call.is(culprit->call);
    out.add(fmt::format("{} {:<6} {} -> {}", is_culprit ? '>' : ' ',
                        fmt::format("{}:{}", seen.call.thread, seen.call.number),
                        shortened(call_text(seen), kLongestCall), outcome_text(seen.call)))
        .end_line();
  }
}

void write_markdown(const Report& report, std::FILE* stream) {
  std::string post = fmt::format("### gputrace: {}\n", title(report.diagnosis));
  const auto add = [&](std::string_view heading, Format::Write write, size_t most_bytes) {
    const std::string block = code_block(to_string(report, write), most_bytes);
    if (block.empty()) return;
    post += heading.empty() ? "\n" + block : fmt::format("\n**{}**\n\n{}", heading, block);
  };
  add("", write_diagnosis_text, kMostDiagnosisBytes);
  add(report.diagnosis.culprit() != nullptr ? "The calls just before" : "The last calls",
      write_calls_before, kMostCallsBytes);
  add("Environment", write_environment_text, kMostEnvironmentBytes);
  std::fwrite(post.data(), 1, post.size(), stream);
}

const Format kFormat("markdown", Format::Audience::kPublic, write_markdown);

}  // namespace
}  // namespace gputrace::report
