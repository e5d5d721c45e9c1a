// Why ranks wait for ever though none has died: one is absent, they wait in a circle, or all came
// and nothing happened.
#include <algorithm>

#include "families/nccl/causes.h"

namespace gputrace::nccl {
namespace {

constexpr size_t kMostLinksTold = 4;
constexpr std::string_view kSameOrder =
    "make every rank issue its collectives, sends and receives in one order, across all "
    "communicators; or put those that may cross in one group";

// How well being absent explains things. A rank that waits is itself held up by something.
enum class Suspicion { kNone, kInAnotherCall, kWaitsOnHost, kHasOpenSteps, kFree };

Suspicion suspicion_of(const Inquiry& inquiry, const Rank& rank) {
  if (rank.wait)
    return rank.first_unfinished() == nullptr && rank.making() == nullptr
               ? Suspicion::kInAnotherCall
               : Suspicion::kNone;
  if (inquiry.is_waiting(rank)) return Suspicion::kWaitsOnHost;
  if (rank.first_stuck() == nullptr && rank.making() == nullptr) return Suspicion::kFree;
  return rank.is_watched && inquiry.fate(rank) != Fate::kStopped ? Suspicion::kNone
                                                                 : Suspicion::kHasOpenSteps;
}

std::string help_with_absent(const Inquiry& inquiry, const Rank& rank) {
  if (inquiry.fate(rank) == Fate::kLeft)
    return fmt::format(
        "find why rank {} finished early: most often it had fewer batches than the "
        "others. Give every rank the same number of steps",
        rank.number);
  if (inquiry.is_waiting(rank))
    return fmt::format(
        "see what rank {} waits for there, and whether it took a branch that the "
        "others did not",
        rank.number);
  return fmt::format(
      "see what rank {} does there: it may be stuck on data, a lock or a file, or be doing work "
      "that only it does. If that work is meant to take this long, raise the job's timeout",
      rank.number);
}

Cause absent(const Inquiry& inquiry, const Meeting& meeting, std::vector<Rank*> ranks) {
  const Rank& first = *ranks.front();
  const bool has_left = inquiry.fate(first) == Fate::kLeft;
  const bool is_transfer = meeting.step != nullptr && meeting.step->channel.is_transfer();
  const std::string_view part = !is_transfer               ? "it"
                                : meeting.step->receives() ? "the matching send"
                                                           : "the matching receive";
  std::string why = fmt::format("{}, but rank {} never called {}: it {}",
                                describe_meeting(meeting, inquiry.symbols), first.number, part,
                                describe_state(first, inquiry.symbols));
  for (const Rank* other : std::span(ranks).subspan(1, std::min<size_t>(ranks.size() - 1, 2)))
    why += fmt::format(". Rank {} {}", other->number, describe_state(*other, inquiry.symbols));
  const bool is_sure = has_left || first.first_stuck() == nullptr;
  const bool went_past = is_transfer && (has_left || inquiry.is_waiting(first));
  return {.rule = went_past  ? "job-transfer-unmatched"
                  : has_left ? "job-rank-left"
                             : "job-rank-absent",
          .reason = {.confidence = is_sure ? inquiry.if_nothing_was_missed() : Confidence::kLikely,
                     .why = why,
                     .help = help_with_absent(inquiry, first),
                     .headline = name_of(ranks) +
                                 (has_left ? " left before the others" : " never arrived")},
          .ranks = std::move(ranks),
          .is_a_wait = !has_left};
}

// With no calls to match, as when NCCL is linked in or replayed from a graph, all that shows is who
// waits and who does not.
Causes find_rank_that_does_not_wait(const Inquiry& inquiry) {
  std::vector<Rank*> idle =
      inquiry.ranks_where([&](const Rank& rank) { return !inquiry.is_waiting(rank); });
  // To have called a collective is not enough, if the process is gone before its GPU comes to it.
  const bool left_work = !idle.empty() && inquiry.fate(*idle.front()) == Fate::kLeft &&
                         idle.front()->first_unfinished() != nullptr;
  const std::vector<Rank*> waiting = inquiry.ranks_where([&](const Rank& rank) {
    const Step* step = rank.first_unfinished();
    return inquiry.is_waiting(rank) &&
           (!rank.wait || rank.uses_graphs || rank.making() != nullptr ||
            (step != nullptr && (step->member == nullptr || left_work)));
  });
  if (waiting.empty() || idle.empty() || idle.size() > waiting.size()) return {};
  const Rank& first = *idle.front();
  const bool has_left = inquiry.fate(first) == Fate::kLeft;
  return {{.rule = has_left ? "job-rank-left" : "job-rank-absent",
           .reason = {.confidence = Confidence::kLikely,
                      .why = fmt::format("rank {} {}, while rank {} {}", first.number,
                                         describe_state(first, inquiry.symbols),
                                         waiting.front()->number,
                                         describe_state(*waiting.front(), inquiry.symbols)),
                      .help = help_with_absent(inquiry, first),
                      .headline = name_of(idle) + (has_left ? " left before the others"
                                                            : " did not wait with the others")},
           .ranks = idle,
           .is_a_wait = true}};
}

std::string describe_cycle(const Inquiry& inquiry, const Cycle& cycle) {
  std::vector<std::string> links;
  for (const auto& [meeting, missing] : cycle) {
    if (links.size() == kMostLinksTold) {
      links.push_back(fmt::format("and so on, through {} in all", counted(cycle.size(), "rank")));
      break;
    }
    links.push_back(fmt::format(
        "{}, which rank {} {}", describe_meeting(*meeting, inquiry.symbols), missing.rank->number,
        missing.step == nullptr ? "has not called" : "has queued behind its own wait"));
  }
  return joined(links, "; ");
}

Causes find_odd_kernel(const Inquiry& inquiry) {
  std::vector<Suspect> blind;
  for (Rank& rank : inquiry.job.ranks) {
    if (rank.wait && rank.members.empty() && rank.first_unfinished() != nullptr)
      blind.emplace_back(&rank, nullptr);
  }
  const std::optional<Surprise> odd =
      blind.size() < 2 ? std::nullopt : inquiry.habits().oddest(blind);
  if (!odd || odd->count < 2) return {};
  return {{.rule = "job-collective-differs",
           .reason = {.confidence = Confidence::kLikely,
                      .why = "the ranks wait behind NCCL's kernels. " +
                             describe_surprise(*odd, inquiry.symbols),
                      .help = std::string(kSameOrder),
                      .headline =
                          fmt::format("rank {} launched another collective", odd->rank->number)},
           .ranks = {odd->rank},
           .call = odd->step->call,
           .is_a_wait = true}};
}

// CUPTI tells of each kernel that ends, so it shows whose GPU never came to the collective.
Causes find_endless_kernel(const Inquiry& inquiry) {
  const std::vector<Rank*> held =
      inquiry.ranks_where([](const Rank& rank) { return rank.unfinished_launch.has_value(); });
  if (held.empty() || held.size() > inquiry.ranks_where(&Rank::gpu_is_at_step).size()) return {};
  const read::Call& launch = held.front()->unfinished_launch.value();
  return {{.rule = "job-kernel-unfinished",
           .reason = {.confidence = Confidence::kLikely,
                      .why = fmt::format("the other GPUs were inside a collective, but on rank {}, "
                                         "{} from {} was never seen to finish",
                                         held.front()->number,
                                         diagnose::describe_kernel(held.front()->unfinished_kernel),
                                         diagnose::describe(launch, inquiry.symbols)),
                      .help = "look in that kernel, and in that rank's data, for a loop that never "
                              "ends; and in that host's kernel log for a GPU's fault",
                      .awaited_launch = launch,
                      .headline = "a kernel never finished on " + name_of(held)},
           .ranks = held,
           .call = launch,
           .is_a_wait = true}};
}

}  // namespace

Causes find_absence(const Inquiry& inquiry) {
  Suspicion highest = Suspicion::kNone;
  std::map<Rank*, const Meeting*> found;
  for (const Meeting& meeting : inquiry.meetings) {
    for (const auto& [rank, step] : meeting.missing) {
      const Suspicion suspicion = step != nullptr ? Suspicion::kNone : suspicion_of(inquiry, *rank);
      if (suspicion > highest) found.clear();
      highest = std::max(highest, suspicion);
      if (suspicion == highest && highest != Suspicion::kNone) found.try_emplace(rank, &meeting);
    }
  }
  if (found.empty()) return find_rank_that_does_not_wait(inquiry);
  std::vector<Rank*> ranks;
  ranks.reserve(found.size());
  for (const auto& [rank, meeting] : found) ranks.push_back(rank);
  std::ranges::sort(ranks, {}, &Rank::number);
  // When the many have gone on, or are done, it is the one that waits that has a call too many.
  const std::vector<Rank*> stuck =
      inquiry.ranks_where([](const Rank& rank) { return rank.first_stuck() != nullptr; });
  const Meeting& meeting = *found.at(ranks.front());
  const bool have_gone_on = std::ranges::all_of(ranks, [&](const Rank* rank) {
    return inquiry.fate(*rank) == Fate::kLeft || inquiry.is_waiting(*rank);
  });
  if (stuck.size() != 1 || ranks.size() < 2 || !have_gone_on)
    return {absent(inquiry, meeting, std::move(ranks))};
  Cause cause = absent(inquiry, meeting, std::move(ranks));
  cause.rule = "job-collective-differs";
  cause.reason.confidence = Confidence::kLikely;
  cause.reason.headline = name_of(stuck) + " called a collective that no other rank did";
  cause.reason.help =
      "look for a collective inside code that only this rank runs, such as "
      "logging, evaluation or saving; or for a rank with more batches";
  cause.ranks = stuck;
  cause.call = meeting.call();
  return {cause};
}

Causes find_deadlock(const Inquiry& inquiry) {
  // Going from each meeting to a rank that it misses must end in a cycle, if there is one.
  std::map<const Rank*, Rank*> awaited;
  for (const Meeting& meeting : inquiry.meetings) {
    for (const Rank* rank : meeting.waiting) {
      if (!meeting.missing.empty()) awaited.try_emplace(rank, meeting.missing.front().rank);
    }
  }
  std::map<const Rank*, size_t> walks;
  const Rank* start = nullptr;
  for (size_t walk = 0; walk < inquiry.job.ranks.size() && start == nullptr; ++walk) {
    const Rank* rank = &inquiry.job.ranks[walk];
    while (awaited.contains(rank) && walks.try_emplace(rank, walk).second) rank = awaited.at(rank);
    if (awaited.contains(rank) && walks.at(rank) == walk) start = rank;
  }
  if (start == nullptr) return {};
  std::vector<Suspect> suspects;
  for (const Meeting& meeting : inquiry.meetings) {
    for (const Meeting::Missing& missing : meeting.missing) {
      if (meeting.step != nullptr) suspects.emplace_back(missing.rank, meeting.step);
    }
  }
  const std::optional<Surprise> surprise = inquiry.habits().oddest(suspects);
  Cycle cycle = surprise ? find_cycle(inquiry.meetings, surprise->rank) : Cycle();
  const Rank* odd = cycle.empty() ? nullptr : surprise->rank;
  const std::string grounds =
      odd == nullptr ? "" : ". " + describe_surprise(*surprise, inquiry.symbols);
  if (cycle.empty()) cycle = find_cycle(inquiry.meetings, start);
  std::vector<Rank*> ranks;
  for (const auto& [meeting, missing] : cycle) {
    if (odd == nullptr || missing.rank == odd) ranks.push_back(missing.rank);
  }
  const auto to_blamed = std::ranges::find(
      cycle, ranks.front(), [](const Cycle::value_type& link) { return link.second.rank; });
  const Meeting& missed = *to_blamed->first;
  const bool is_unmatched = odd != nullptr && to_blamed->second.step == nullptr &&
                            missed.step != nullptr && missed.step->channel.is_transfer();
  const Meeting& own = *(to_blamed + 1 == cycle.end() ? cycle.front() : to_blamed[1]).first;
  const Step* stuck = ranks.front()->first_stuck();
  return {{.rule = is_unmatched ? "job-transfer-unmatched" : "job-wait-cycle",
           .reason = {.confidence =
                          odd == nullptr ? inquiry.if_nothing_was_missed() : Confidence::kLikely,
                      .why = describe_cycle(inquiry, cycle) + grounds,
                      .help = cycle.size() == 1
                                  ? "a thread that drives several ranks must put all their calls "
                                    "between ncclGroupStart and ncclGroupEnd"
                                  : std::string(kSameOrder),
                      .headline = is_unmatched ? name_of(ranks) + " left a transfer unmatched"
                                  : odd != nullptr && cycle.size() > 1
                                      ? name_of(ranks) +
                                            " is out of step, and the ranks wait for each other"
                                      : "the ranks wait for each other"},
           .ranks = ranks,
           .call = stuck != nullptr ? stuck->call : own.call()}};
}

Causes find_stall(const Inquiry& inquiry) {
  for (const auto find : {find_endless_kernel, find_odd_kernel}) {
    if (Causes causes = find(inquiry); !causes.empty()) return causes;
  }
  const std::vector<Rank*> stuck = inquiry.ranks_where([](const Rank& rank) {
    return (rank.wait || rank.gave_up) &&
           (rank.first_unfinished() != nullptr || rank.making() != nullptr);
  });
  if (stuck.empty()) return {};
  const Rank& first = *stuck.front();
  const read::Call& call =
      first.making() != nullptr ? first.making()->making.value() : first.first_unfinished()->call;
  const std::string seen =
      fmt::format("on rank {}, {} is the first call not known to have finished", first.number,
                  diagnose::describe(call, inquiry.symbols));
  if (const std::vector<uint64_t>& unseen = inquiry.job.unseen_ranks; !unseen.empty()) {
    const std::string who = numbered("rank", unseen);
    return {{.rule = "job-rank-not-seen",
             .reason = {.confidence = Confidence::kLikely,
                        .why = fmt::format("{}; no rank that was seen is absent from it, and the "
                                           "trace has no file of {}",
                                           seen, who),
                        .help = "copy every host's trace files into this folder; if they are all "
                                "here, see whether those ranks started, and came to a GPU call",
                        .headline = "the cause may lie with " + who + ", not seen"},
             .ranks = {},
             .numbers = unseen,
             .is_a_wait = true}};
  }
  if (stuck.size() < 2) return {};
  if (const std::vector<Oddity> odd = find_oddities(inquiry.job);
      !odd.empty() && odd[0].breaks_nccl) {
    Cause cause = blame_oddity(odd[0], seen + "; no rank is absent from it");
    cause.is_a_wait = true;
    return {cause};
  }
  return {{.rule = "job-collective-stalled",
           .reason = {.confidence = Confidence::kLikely,
                      .why = fmt::format("{}; {}", seen,
                                         first.members.empty()
                                             ? "no rank's kernels stand out from the others'"
                                             : "every rank called it, with the same arguments"),
                      .help = "suspect the links between the GPUs, or a kernel before it that "
                              "never ended: try NCCL_P2P_DISABLE=1 on one host or "
                              "NCCL_IB_DISABLE=1 across hosts, and read NCCL_DEBUG=INFO and each "
                              "host's kernel log",
                      .headline = "every rank arrived, and NCCL never finished"},
           .ranks = {},
           .call = call,
           .is_a_wait = true}};
}

}  // namespace gputrace::nccl
