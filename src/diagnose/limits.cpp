#include "diagnose/limits.h"

#include <set>

#include "diagnose/blind_spots.h"
#include "model/hazards/hazards.h"

namespace gputrace::diagnose {
namespace {

using format::Limit;
using Sentences = std::vector<std::string>;

constexpr auto kRecorderLimits = std::to_array<std::pair<Limit, std::string_view>>({
    {Limit::kTexts,
     "Some kernel sources, build logs or names were overwritten or left out for want of room, as "
     "may be any kept uploads. A larger GPUTRACE_MAX_SIZE keeps more."},
    {Limit::kTextLength,
     "A kernel source or a log was too long, and only its start was kept. A larger "
     "GPUTRACE_MAX_SIZE keeps up to 16 MiB of one."},
    {Limit::kKernelNames,
     "The program has more kernels than the recorder has room to name, so some launches may lack "
     "their kernel's name."},
    {Limit::kStacks,
     "The program has more call sites than the recorder can number. The later ones have no Python "
     "lines, and their failures are not told apart by call site."},
    {Limit::kFailures,
     "Calls failed at more call sites than the recorder has room for, so some failures may have "
     "been overwritten."},
    {Limit::kDictionary,
     "The room for stacks and facts ran out, so some Python lines, libraries, devices or last "
     "words may be missing. A larger GPUTRACE_MAX_SIZE keeps more."},
    {Limit::kThreads,
     "Some threads found no room in the trace, so their latest calls are missing, though their "
     "failures were kept. A larger GPUTRACE_MAX_SIZE has room for more."},
    {Limit::kModules,
     "The program loaded more libraries than the recorder can list, so calls from the later ones "
     "may be missing, or lack their stacks."},
    {Limit::kFunctions,
     "The program looked up more functions than the recorder can wrap, so calls to the later ones "
     "were passed through unrecorded."},
    {Limit::kCollectives,
     "The program has more communicators or peers than the recorder can follow, so some "
     "collectives, sends and receives were not held against the other ranks'."},
});

void add_lost_calls(const read::Run& run, Sentences& sentences) {
  const uint64_t dropped = run.lost_calls() - run.trimmed_calls();
  if (dropped == 0) return;
  const bool kept_all = std::ranges::none_of(run.processes, [](const read::Process* process) {
    return process->lost_objects() || process->may_lack_any_call() ||
           process->header().reached(Limit::kFailures);
  });
  sentences.push_back(fmt::format(
      "{} dropped, as the trace had reached its size bound (GPUTRACE_MAX_SIZE) or could not be "
      "written.{}",
      counted(dropped, "call") + (dropped == 1 ? " was" : " were"),
      kept_all ? " First failures and live objects were kept." : ""));
}

void add_missing_processes(const read::Run& run, Sentences& sentences) {
  std::set<std::string> told_by_run;
  for (const read::Process* launcher : run.launchers) {
    for (const read::Value& untraced : launcher->facts("untraced")) {
      told_by_run.emplace(untraced["why"].text());
      const uint64_t count = untraced["count"].number();
      sentences.push_back(fmt::format("{} could not be traced: {}.",
                                      count > 1
                                          ? "At least " + grouped(count) + " processes"
                                          : fmt::format("Process {}", untraced["pid"].number()),
                                      untraced["why"].text()));
    }
  }
  uint64_t given_up = 0;
  for (const read::Process* process : run.processes) {
    given_up += process->header().given_up_processes;
    if (process->header().is(format::State::kHasUntracedChild) && told_by_run.empty()) {
      sentences.push_back(fmt::format(
          "A child of process {} used a GPU and could not be traced, as it was unable to make a "
          "file in the trace's folder.",
          process->pid()));
    }
  }
  if (given_up == 0) return;
  sentences.push_back(fmt::format(
      "The traces of {} finished {} deleted to keep the folder within GPUTRACE_MAX_FOLDER_SIZE. "
      "Those in which nothing failed went first.",
      grouped(given_up), given_up == 1 ? "process were" : "processes were"));
}

}  // namespace

Sentences recorders_limits(const read::Run& run) {
  Sentences sentences;
  add_lost_calls(run, sentences);
  add_missing_processes(run, sentences);
  for (const read::Process* process : run.processes) {
    if (process->lost_objects()) {
      sentences.emplace_back(
          "The program had more live objects than the trace has room for, so some are unknown, and "
          "the memory that it held may be understated. A larger GPUTRACE_MAX_SIZE keeps more.");
    }
    for (const auto& [limit, sentence] : kRecorderLimits) {
      if (process->header().reached(limit)) sentences.emplace_back(sentence);
    }
  }
  return sentences;
}

Sentences viewers_limits(const Replay& replay, bool has_unsure_finding) {
  const model::Model& model = replay.model;
  Sentences sentences;
  const auto add = [&](bool is_reached, std::string_view what, std::string_view effect) {
    if (is_reached)
      sentences.push_back(
          fmt::format("There were more {} than the viewer follows, so {}.", what, effect));
  };
  add(model.objects().was_full(), "live objects",
      "the later ones are unknown, and the memory that the program held is understated");
  // Any long run reaches this one, and only a finding that lacks its proof could be the worse for
  // it.
  add(has_unsure_finding && model.objects().forgot_released(), "released objects",
      "the use of one that was released long before would not be recognised");
  add(model.order().has_forgotten(), "events, or call sites with unfinished work,",
      "the oldest work may be missing from the suspects");
  add(model.a_family_has_forgotten(), "kernels, contexts, queues or mappings",
      "what the program had set for some of them is unknown");
  const model::Hazards* hazards = replay.hazards.get();
  const bool may_race = hazards != nullptr && hazards->has_concurrency();
  add(may_race && hazards->has_forgotten(), "unfinished accesses to one buffer, or races,",
      "some races may have been missed");
  if (may_race && model.process().has_gaps())
    sentences.emplace_back(
        "Races were looked for only after the last of the missing calls, if at all, since any of "
        "those may have been a wait.");
  if (hazards == nullptr && replay.did_work && may_wait_unseen(model.process()))
    sentences.emplace_back(
        "Races were not looked for, since a call that is not traced may have been a wait.");
  add(replay.merged_failures, "kinds of failure", "the later ones are not told apart by call site");
  add(replay.skipped_unreturned, "threads inside calls", "the later ones were not examined");
  return sentences;
}

}  // namespace gputrace::diagnose
