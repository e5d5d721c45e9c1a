#include "diagnose/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnose/advisers.h"
#include "diagnose/blind_spots.h"
#include "diagnose/core_dumps.h"
#include "diagnose/kernel_faults.h"
#include "diagnose/python_threads.h"
#include "diagnose/quotations.h"
#include "diagnose/verdict.h"
#include "installation/libraries.h"
#include "symbols/kernel_names.h"

namespace gputrace::diagnose {
namespace {

using read::Ending;

// A process that failed brings down its fellows, so the first to fail comes first. Its findings
// stay together.
void order_by_process(std::vector<Finding>& findings) {
  std::map<const read::Process*, std::tuple<bool, bool, uint64_t>> rank;
  for (const Finding& finding : findings)
    rank.try_emplace(
        finding.ending.process, finding.reason.hazard != nullptr,
        !finding.reason.call_is_innocent && (!finding.culprit || !finding.culprit->call.failed()),
        finding.time_ns);
  std::ranges::stable_sort(findings, {},
                           [&](const Finding& finding) { return rank.at(finding.ending.process); });
}

// One way to a GPU may fail while another works, as when a server tries each of its back ends. And
// every worker of a program meets the same denial.
void weigh_denials(Diagnosis& diagnosis) {
  std::vector<Finding> kept;
  std::ranges::stable_partition(diagnosis.findings, std::not_fn(&Finding::is_only_a_denial));
  for (Finding& finding : diagnosis.findings) {
    const std::string_view host = finding.ending.process->host();
    const bool is_repeat = std::ranges::any_of(kept, [&](const Finding& other) {
      return other.rule == finding.rule && other.ending.process->host() == host;
    });
    if (!finding.is_only_a_denial ||
        (!is_repeat && !diagnosis.hosts_with_gpu_work.contains(host))) {
      kept.push_back(std::move(finding));
    } else if (!is_repeat) {
      finding.is_only_a_denial = false;
      diagnosis.notes.push_back("One process could not use the GPU, though another did: " +
                                finding.message());
    }
  }
  diagnosis.findings = std::move(kept);
}

void say_why_unused(Diagnosis& diagnosis) {
  if (!diagnosis.findings.empty() || !diagnosis.hosts_with_gpu_work.empty()) return;
  // A program that failed of itself may not have come to its GPU work.
  const bool ran_its_course = !diagnosis.ending.is_bad() || !diagnosis.ending.is_own_doing();
  if (!diagnosis.did_work && !diagnosis.why_unused.empty()) {
    diagnosis.leads.insert(diagnosis.leads.begin() + (diagnosis.job.summary.empty() ? 0 : 1),
                           diagnosis.why_unused.front());
  } else if (const std::string& idle = diagnosis.why_idle[diagnosis.did_work ? 1 : 0];
             ran_its_course && diagnosis.leads.empty() && !idle.empty()) {
    diagnosis.leads.push_back(idle);
  }
}

Ending main_ending(const read::Run& run, const Diagnosis& diagnosis) {
  if (!diagnosis.findings.empty()) return diagnosis.findings.front().ending;
  if (diagnosis.job.first_ending) return *diagnosis.job.first_ending;
  std::vector<Ending> endings = diagnosis.endings;
  for (const read::Process* launcher : run.launchers)
    endings.push_back(read::ending_of(run, *launcher));
  if (endings.empty()) return {};
  // The first bad one; else one that is still going; else the first that is known.
  return std::ranges::min(endings, {}, [](const Ending& ending) {
    const bool from_outside = static_cast<bool>(ending.process->fact("launch"));
    return std::tuple(!ending.is_bad(), ending.kind != Ending::Kind::kRunning,
                      ending.kind == Ending::Kind::kUnknown, from_outside,
                      ending.is_bad() ? ending.time_ns : 0);
  });
}

}  // namespace

std::string Finding::headline() const {
  if (!culprit || !reason.headline.empty()) return reason.headline;
  const read::Call& call = culprit->call;
  if (call.failed()) return fmt::format("{} returned {}", call.name(), status_text(call));
  if (!call.succeeded() && !reason.blames) return call.name() + " never returned";
  if (reason.blames && call.signature->role == read::Signature::Role::kBuilds)
    return call.name() + " started a build that failed";
  if (reason.blames && !reason.dump && call.signature->role != read::Signature::Role::kLaunches &&
      call.signature->role != read::Signature::Role::kCopies)
    return call.name() + " succeeded, and made a later call fail";
  const std::string_view deed = reason.kernels_deed.empty() ? "faulted" : reason.kernels_deed;
  return culprit->kernel.empty()
             ? fmt::format("{} started work that {}", call.name(), deed)
             : fmt::format("{} launched {}, which {}", call.name(),
                           in_quotes(symbols::short_kernel_name(culprit->kernel)), deed);
}

std::string Finding::message() const {
  std::string text = culprit || !ranks.empty() ? headline() : "";
  text += (text.empty() ? "" : ": ") + reason.why;
  const std::string kernel = culprit ? symbols::short_kernel_name(culprit->kernel) : "";
  if (!contains(text, kernel.substr(0, 100))) text += ". The kernel is " + in_quotes(kernel);
  if (is_only_a_denial) text += ". No work ran on the GPU";
  if (count > 1 && !is_only_a_denial)
    text += fmt::format(". It failed this way {} times", grouped(count));
  for (const std::string& effect : effects) text += "; " + effect;
  return text + ".";
}

Diagnosis diagnose(const read::Run& run, symbols::Symbolizer& symbols, Races races) {
  Diagnosis diagnosis;
  bool tried_to_load = false;
  const std::string_view last_line = last_line_of_stderr(run);
  for (const read::Process* process : run.processes) {
    diagnosis.endings.push_back(read::ending_of(run, *process));
    judge_process(*process, diagnosis.endings.back(), last_line, symbols, races, diagnosis);
    tried_to_load = tried_to_load || !model::failed_loads(*process).empty();
  }
  // A program that the loader refused to start has no trace of its own.
  for (const read::Process* launcher : run.launchers) {
    if (launcher->fact("refusal") && diagnosis.findings.empty())
      judge_process(*launcher, read::ending_of(run, *launcher), last_line, symbols, races,
                    diagnosis);
  }
  order_by_process(diagnosis.findings);
  weigh_denials(diagnosis);
  note_unjoined_dumps(run, diagnosis);
  for (const auto& [scope, step] : SecondOpinion::all()) step(run, symbols, diagnosis);
  note_python_threads(symbols, diagnosis);
  for (Finding& finding : diagnosis.findings) {
    quote_vendors(finding);
    name_untraced_caller(finding, symbols);
    look_into_kernel(finding, symbols);
    if (const Adviser* adviser = Adviser::of(finding))
      adviser->fit_to_reader(finding, run, symbols);
  }
  diagnosis.ending = main_ending(run, diagnosis);
  say_why_unused(diagnosis);
  drop_repeats(diagnosis.leads);
  drop_repeats(diagnosis.notes);
  drop_repeats(diagnosis.suspicions);
  quote_stderr(run, diagnosis);
  const std::vector<std::string> unseen = blind_spots(run);
  diagnosis.not_seen.insert(diagnosis.not_seen.begin(), unseen.begin(), unseen.end());
  drop_repeats(diagnosis.not_seen);
  note_missing_python_line(symbols, diagnosis);
  if (!diagnosis.findings.empty()) {
    diagnosis.verdict = Diagnosis::Verdict::kFault;
  } else if (run.call_count() != 0 || tried_to_load) {
    diagnosis.verdict = Diagnosis::Verdict::kNoGpuFault;
  }
  return diagnosis;
}

}  // namespace gputrace::diagnose
