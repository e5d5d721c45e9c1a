#include "report/prose.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnose/ending_words.h"
#include "symbols/kernel_names.h"
#include "symbols/python_frames.h"

namespace gputrace::report {
namespace {

using Kind = read::Ending::Kind;

constexpr size_t kMostConsequences = 3;

std::string later_by(uint64_t from_ns, uint64_t to_ns) {
  return to_ns > from_ns ? duration(to_ns - from_ns) + " later " : "";
}

std::string describe_consequence(const Report& report, const diagnose::Finding& finding,
                                 const diagnose::Consequence& consequence) {
  const read::Call& call = consequence.call;
  const read::Call* cause = finding.culprit ? &finding.culprit->call : nullptr;
  const bool is_far =
      cause != nullptr && cause->thread == call.thread && call.number > cause->number + 100;
  const std::string gap = is_far ? counted(call.number - cause->number, "call") + " later, " : "";
  const std::string location = report.symbols.location(call);
  const std::string outcome = call.failed()      ? "returned " + diagnose::status_text(call)
                              : call.succeeded() ? "was accepted"
                                                 : "never returned";
  return fmt::format(
      "{}{}{} {}{}: {}", gap, call.name(), location.empty() ? "" : " at " + location, outcome,
      consequence.count > 1 ? fmt::format(" {} times", grouped(consequence.count)) : "",
      consequence.link);
}

}  // namespace

std::string_view working_folder(const read::Process& process) {
  return process.fact("process")["folder"].text();
}

std::string describe_process(const read::Process& process) {
  if (const std::optional<uint64_t> rank = process.rank())
    return fmt::format("rank {} (process {} on {})", *rank, process.pid(), process.host());
  const std::vector<std::string_view> command = process.command();
  return command.empty()
             ? fmt::format("process {}", process.pid())
             : fmt::format("process {} ({})", process.pid(), base_name(command.front()));
}

std::string describe_ending(const Report& report, const read::Ending& ending) {
  if (ending.process == nullptr) return "how the program ended is not known";
  const bool is_one_of_many = report.run.processes.size() > 1 && !ending.process->fact("launch");
  const std::string who = is_one_of_many ? describe_process(*ending.process) : "the program";
  return who + " " + diagnose::how_it_ended(ending, report.symbols);
}

std::string locate_call(const Report& report, const read::Call& call) {
  const std::string location = report.symbols.location(call);
  const bool names_process = report.run.processes.size() > 1 || call.process->rank();
  return fmt::format("{}{}call {} on thread {}{}", location, location.empty() ? "" : ", ",
                     grouped(call.number), call.thread,
                     names_process ? " of " + describe_process(*call.process) : "");
}

std::vector<std::string> consequences(const Report& report, const diagnose::Finding& finding) {
  std::vector<std::string> lines;
  uint64_t last_ns = finding.culprit
                         ? std::max(finding.culprit->call.start_ns, finding.culprit->call.end_ns)
                         : UINT64_MAX;
  if (finding.count > 1 && !finding.is_only_a_denial) {
    lines.push_back(fmt::format("it failed this way {} times in all", grouped(finding.count)));
    last_ns = UINT64_MAX;
  }
  // After the call that reported a late error, all are echoes.
  const bool came_late = finding.reason.blames || finding.reason.call_is_innocent;
  const size_t most_lines = came_late ? lines.size() + 1 : kMostConsequences;
  uint64_t folded = 0;
  for (const diagnose::Consequence& consequence : finding.consequences) {
    // A framework clears the error on the very line that raises it.
    if (!report.shows_all && !came_late && finding.culprit &&
        consequence.call.has(Word::kLastError) &&
        symbols::is_python_program(*consequence.call.process) &&
        report.symbols.location(consequence.call) == report.symbols.location(finding.culprit->call))
      continue;
    if (report.shows_all || lines.size() < most_lines) {
      lines.push_back(describe_consequence(report, finding, consequence));
    } else {
      folded += consequence.count;
    }
    last_ns = consequence.count > 1 || folded != 0
                  ? UINT64_MAX
                  : std::max(consequence.call.start_ns, consequence.call.end_ns);
  }
  if (folded != 0) lines.push_back(counted(folded, "more call") + " failed because of it");

  const bool opens_process =
      &finding == &*std::ranges::find(report.diagnosis.findings, finding.ending.process,
                                      [](const auto& each) { return each.ending.process; });
  const read::Ending& ending = finding.ending;
  if (!finding.ranks.empty() || finding.tells_ending) {
    if (!finding.tells_ending) lines.push_back(describe_ending(report, ending));
    std::ranges::copy(finding.effects, std::back_inserter(lines));
    return lines;
  }
  if (!opens_process) return lines;
  if (finding.is_only_a_denial) {
    lines.push_back(describe_ending(report, ending) + (ending.is_bad() && ending.is_own_doing()
                                                           ? ". Nothing ties that to the GPU"
                                                           : ", having done no work on the GPU"));
  } else if (ending.kind == Kind::kExit && !ending.is_bad() &&
             (!finding.reason.kernels_deed.empty() || !finding.reason.headline.empty())) {
    lines.push_back(describe_ending(report, ending) + ", but its results may be wrong");
  } else if (ending.kind == Kind::kExit && !ending.is_bad() && finding.culprit &&
             finding.culprit->call.signature->role != read::Signature::Role::kAsks &&
             finding.culprit->call.signature->effect != read::Signature::Effect::kReleases) {
    lines.push_back(describe_ending(report, ending) +
                    ", but that work never ran on the device: its results may be wrong, or it may "
                    "have fallen back to the CPU");
  } else {
    lines.push_back((ending.kind == Kind::kRunning ? "" : later_by(last_ns, ending.time_ns)) +
                    describe_ending(report, ending));
  }
  return lines;
}

std::string all_clear(const Report& report) {
  const std::string calls = counted(report.run.call_count() + report.run.trimmed_calls(), "call");
  if (report.diagnosis.verdict == diagnose::Diagnosis::Verdict::kNothingRecorded) {
    return report.run.warnings.empty()
               ? fmt::format("no GPU call was seen. {}", read::kWhyNothingIsRecorded)
               : "what is left of the trace holds no calls";
  }
  if (!report.diagnosis.job.summary.empty())
    return fmt::format("{}. No GPU call explains it ({} recorded)", report.diagnosis.job.summary,
                       calls);
  if (report.diagnosis.ending.is_bad())
    return fmt::format("no GPU call explains how the program ended ({} recorded)", calls);
  return fmt::format("nothing went wrong that a GPU call is to blame for ({} recorded)", calls);
}

std::vector<std::string> warnings(const Report& report) {
  std::vector<std::string> lines = report.run.warnings;
  for (const std::string& path : report.symbols.rebuilt()) {
    lines.push_back(fmt::format(
        "{} has been rebuilt or replaced since the run, so its symbols were not used.", path));
  }
  return lines;
}

uint64_t recorded_calls(const read::Process& process) {
  return process.call_count() + process.trimmed_calls() -
         process.fact("shared")["calls_of_trimmed_processes"].number();
}

size_t trimmed_processes(const read::Run& run) {
  size_t count = 0;
  for (const read::Process* process : run.processes)
    count += process->fact("shared")["trimmed_processes"].number();
  return count;
}

symbols::Frames abridged(const read::Process& process, symbols::Frames frames, bool has_crashed) {
  const auto main = std::ranges::find(frames, "main", &symbols::Frame::function);
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  // CUPTI announces a call from inside the driver, and ctypes makes one through libffi.
  if (!frames.empty() && contains_any(frames.front().module, {"/libcupti", "/libffi"})) {
    const size_t caller = symbols::first_caller(frames);
    if (caller < frames.size())
      frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(caller));
  }
  return symbols::fold_python_machinery(process, std::move(frames), has_crashed);
}

size_t own_position(const symbols::Frames& frames) {
  const symbols::Frame* own = symbols::users_frame(frames);
  return own == nullptr ? 0 : static_cast<size_t>(own - frames.data());
}

model::CallInContext with_short_kernel_name(model::CallInContext seen) {
  if (seen.kernel.size() > symbols::kLongestKernelName)
    seen.kernel = symbols::short_kernel_name(seen.kernel);
  return seen;
}

}  // namespace gputrace::report
