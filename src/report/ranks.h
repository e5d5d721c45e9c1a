#pragma once

#include "diagnose/diagnosis.h"

// A job's ranks, with those that are alike folded together.
namespace gputrace::report {

struct RankGroup {
  const diagnose::Job::Rank* first;
  std::vector<uint64_t> numbers;
};

inline bool has_job_verdict(const diagnose::Diagnosis& diagnosis) {
  return std::ranges::any_of(diagnosis.job.ranks, [](const diagnose::Job::Rank& rank) {
    return rank.part != diagnose::Job::Part::kOther;
  });
}

// Those to blame come first.
inline std::vector<RankGroup> group_ranks(const diagnose::Job& job) {
  std::vector<RankGroup> groups;
  std::map<std::pair<diagnose::Job::Part, std::string_view>, size_t> indices;
  for (const diagnose::Job::Rank& rank : job.ranks) {
    const auto [entry, is_new] = indices.try_emplace({rank.part, rank.state}, groups.size());
    if (is_new) groups.push_back({&rank, {}});
    groups[entry->second].numbers.push_back(rank.number);
  }
  std::ranges::stable_sort(groups, {}, [](const RankGroup& group) { return group.first->part; });
  return groups;
}

}  // namespace gputrace::report
