#include "families/nccl/habits.h"

#include <algorithm>
#include <ranges>

namespace gputrace::nccl {
namespace {

// A step may have the same collective several times, so short contexts alone cannot predict it.
constexpr std::array<size_t, 4> kContextLengths = {1, 3, 8, 24};
// With more sequels than this, as when sizes vary, there is no habit to break.
constexpr size_t kMostSequels = 3;
// The odd rank must have broken a habit this many times stronger than any other's.
constexpr uint64_t kClearLead = 2;

uint64_t mix(uint64_t hash, uint64_t value) {
  return (hash ^ value ^ (hash >> 29U)) * 0x9e3779b97f4a7c15;
}

// The same in two ranks that play the same part.
uint64_t token_of(const Step& step) {
  if (step.member == nullptr) return std::hash<std::string_view>()(step.kernel);
  const uint64_t way = static_cast<uint64_t>(step.channel.to - step.channel.from) * 2 +
                       (step.receives() ? 1 : 0);
  return mix(mix(shape_of(step.call, true), step.member->number), way);
}

// Visits each step with each of its contexts.
void for_each_context(const Rank& rank,
                      const std::function<void(uint64_t, uint64_t, const Step&)>& visit) {
  std::vector<uint64_t> tokens;
  // The first steps of a whole history have its start for their context.
  if (!rank.steps.empty() && rank.steps.front().serial == 1 && !rank.process->has_gaps())
    tokens.assign(kContextLengths.back(), 0);
  for (const Step& step : rank.steps) {
    const uint64_t token = token_of(step);
    uint64_t context = 1;
    for (size_t length = 1; length <= std::min(tokens.size(), kContextLengths.back()); ++length) {
      context = mix(context, tokens[tokens.size() - length] + 1);
      if (std::ranges::count(kContextLengths, length) != 0) visit(context, token, step);
    }
    tokens.push_back(token);
  }
}

}  // namespace

Habits::Habits(const Job& job) {
  for (const Rank& rank : job.ranks) {
    for_each_context(rank, [&](uint64_t context, uint64_t token, const Step& step) {
      Tally& tally = sequels_[context][token];
      tally = {tally.count + 1, &step};
    });
  }
}

Surprise Habits::of(const Rank& rank) const {
  Surprise greatest;
  for_each_context(rank, [&](uint64_t context, uint64_t token, const Step& step) {
    const std::map<uint64_t, Tally>& sequels = sequels_.at(context);
    if (sequels.size() > kMostSequels || sequels.at(token).count != 1) return;
    const Tally usual = std::ranges::max(sequels | std::views::values, {}, &Tally::count);
    if (usual.count > std::max<uint64_t>(greatest.count, 1))
      greatest = {&step, usual.example, usual.count};
  });
  return greatest;
}

Rank* Habits::oddest(std::span<Rank* const> ranks) const {
  std::vector<std::pair<uint64_t, Rank*>> counts;
  for (Rank* rank : ranks) counts.emplace_back(of(*rank).count, rank);
  std::ranges::sort(counts, std::greater(), &decltype(counts)::value_type::first);
  const bool stands_out = !counts.empty() && counts[0].first != 0 &&
                          (counts.size() == 1 || counts[0].first >= kClearLead * counts[1].first);
  return stands_out ? counts[0].second : nullptr;
}

}  // namespace gputrace::nccl
