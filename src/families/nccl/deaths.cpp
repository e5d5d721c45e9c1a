// A rank that ended first, and took the others with it.
#include <algorithm>

#include "diagnose/ending_words.h"
#include "families/nccl/causes.h"

namespace gputrace::nccl {
namespace {

std::string what_it_missed(const Inquiry& inquiry, const Rank& rank) {
  for (const Meeting& meeting : inquiry.meetings) {
    if (std::ranges::count(meeting.missing, &rank, &Meeting::Missing::rank) != 0)
      return "; " + describe_meeting(meeting, inquiry.symbols) + " without it";
  }
  return {};
}

Cause died(const Inquiry& inquiry, std::vector<Rank*> ranks) {
  // One with a fault on its GPU says most.
  std::ranges::stable_partition(ranks,
                                [&](Rank* rank) { return inquiry.fault_of(*rank) != nullptr; });
  const Rank& first = *ranks.front();
  // A rank that is not seen, or that was killed and left no time, may have gone before it.
  const bool is_surely_first = inquiry.job.unseen_ranks.empty() &&
                               std::ranges::none_of(inquiry.job.ranks, [&](const Rank& rank) {
                                 return inquiry.fate(rank) == Fate::kKilled;
                               });
  return {.rule = "job-rank-died",
          .reason = {.confidence = diagnose::confirmed_if(is_surely_first),
                     .why = fmt::format("rank {} {}{}", first.number,
                                        diagnose::how_it_ended(first.ending, inquiry.symbols),
                                        what_it_missed(inquiry, first)),
                     .help = fmt::format("fix what rank {} died of: what the other ranks and the "
                                         "launcher report only follows from it",
                                         first.number),
                     .headline = name_of(ranks) + " died first"},
          .ranks = ranks};
}

Cause killed(const Inquiry& inquiry, const std::vector<Rank*>& ranks) {
  const Rank& first = *ranks.front();
  return {
      .rule = "job-rank-killed",
      .reason = {.confidence = Confidence::kLikely,
                 .why = fmt::format("rank {} {}{}", first.number,
                                    describe_state(first, inquiry.symbols),
                                    what_it_missed(inquiry, first)),
                 .help = fmt::format(
                     "find what killed process {} on {}: most often the host ran out of "
                     "memory, which dmesg or the scheduler's accounting shows",
                     first.process->pid(), first.process->host()),
                 .headline = name_of(ranks) + (ranks.size() == 1 ? " was" : " were") + " killed"},
      .ranks = ranks};
}

}  // namespace

Causes find_death(const Inquiry& inquiry) {
  const size_t count = inquiry.job.ranks.size();
  const auto with = [&](Fate fate) {
    return inquiry.ranks_where([&](const Rank& rank) { return inquiry.fate(rank) == fate; });
  };
  const std::vector<Rank*> dead =
      inquiry.ranks_where([&](const Rank& rank) { return inquiry.has_own_trouble(rank); });
  if (!dead.empty()) return dead.size() == count ? Causes() : Causes{died(inquiry, dead)};
  // A launcher kills the ranks that do not stop when asked, and those are the ones that wait. A
  // rank on another host that is still running leaves the same trace as one that was killed.
  std::vector<Rank*> gone = with(Fate::kKilled);
  std::set<std::string_view> hosts_with_news;
  for (const Rank& rank : inquiry.job.ranks) {
    if (inquiry.fate(rank) != Fate::kKilled) hosts_with_news.insert(rank.process->host());
  }
  const bool any_has_ended = with(Fate::kRunning).size() + gone.size() != count;
  if (gone.empty() || 2 * gone.size() > count ||
      (!any_has_ended && !hosts_with_news.contains(gone.front()->process->host())))
    return {};
  const auto waits = [&](const Rank* rank) { return inquiry.is_waiting(*rank); };
  if (!std::ranges::all_of(gone, waits)) {
    std::erase_if(gone, waits);
  } else if (!find_absence(inquiry).empty() && gone.front()->first_stuck() != nullptr) {
    return {};
  }
  return {killed(inquiry, gone)};
}

}  // namespace gputrace::nccl
