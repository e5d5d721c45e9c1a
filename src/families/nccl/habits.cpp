#include "families/nccl/habits.h"

#include <algorithm>
#include <ranges>

namespace gputrace::nccl {
namespace {

// A step may have the same collective several times, so short contexts alone cannot predict it.
constexpr std::array<size_t, 4> kContextLengths = {1, 3, 8, 24};
// With more sequels than this, as when sizes vary, there is no habit to break.
constexpr size_t kMostSequels = 6;
// The odd rank must have broken a habit this many times stronger than any other's.
constexpr uint64_t kClearLead = 2;

// The same in two ranks that play the same part.
uint64_t token_of(const Step& step) {
  if (step.member == nullptr) return std::hash<std::string_view>()(step.kernel);
  const uint64_t way =
      static_cast<uint64_t>(step.channel.to - step.channel.from) * 2 + (step.receives() ? 1 : 0);
  return mix(mix(shape_of(step.call, true), step.member->number), way);
}

bool would_match(const Step& usual, const Step* unmatched) {
  if (unmatched == nullptr || usual.member == nullptr) return unmatched == nullptr;
  return shape_of(usual.call, true) == shape_of(unmatched->call, true) &&
         usual.member->size == unmatched->member->size &&
         (!usual.channel.is_transfer() || usual.receives() != unmatched->receives());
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

Surprise Habits::greatest(Rank& rank, std::span<const Step* const> unmatched) const {
  Surprise found;
  for_each_context(rank, [&](uint64_t context, uint64_t token, const Step& step) {
    const std::map<uint64_t, Tally>& sequels = sequels_.at(context);
    if (sequels.size() > kMostSequels || sequels.at(token).count != 1) return;
    for (const auto& [other, tally] : sequels) {
      const auto was_due = std::bind_front(would_match, std::cref(*tally.example));
      if (other != token && tally.count > found.count && std::ranges::any_of(unmatched, was_due))
        found = {&rank, &step, tally.example, tally.count};
    }
  });
  return found;
}

std::optional<Surprise> Habits::oddest(std::span<const Suspect> suspects) const {
  std::map<Rank*, std::vector<const Step*>> unmatched;
  for (const auto& [rank, step] : suspects) unmatched[rank].push_back(step);
  std::vector<Surprise> found(2);
  for (const auto& [rank, steps] : unmatched) found.push_back(greatest(*rank, steps));
  std::ranges::sort(found, std::greater(), &Surprise::count);
  const bool stands_out = found[0].count != 0 && found[0].count >= kClearLead * found[1].count;
  return stands_out ? std::optional(found[0]) : std::nullopt;
}

}  // namespace gputrace::nccl
