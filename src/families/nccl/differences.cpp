// Ranks that came to the same collective or transfer with different arguments.
#include <algorithm>

#include "families/cuda/evidence.h"
#include "families/nccl/causes.h"

namespace gputrace::nccl {
namespace {

constexpr size_t kMostSidesTold = 4;

// The members that did the same thing.
struct Side {
  std::vector<const Step*> steps;

  [[nodiscard]] const Step& first() const { return *steps.front(); }
  [[nodiscard]] std::vector<uint64_t> numbers() const {
    std::set<uint64_t> all;
    for (const Step* step : steps) all.insert(number_of(*step->member));
    return {all.begin(), all.end()};
  }
};

// The smallest first.
std::vector<Side> sides_of(const std::vector<Step>& steps) {
  std::vector<Side> sides;
  std::map<uint32_t, size_t> indices;
  for (const Step& step : steps) {
    const auto [entry, is_new] = indices.try_emplace(shape_of(step.call, true), sides.size());
    if (is_new) sides.emplace_back();
    sides[entry->second].steps.push_back(&step);
  }
  std::ranges::stable_sort(sides, {}, [](const Side& side) { return side.steps.size(); });
  return sides;
}

struct Aspect {
  std::string_view rule;
  std::string_view noun;
  api::Key parameter;
  std::string_view help;
};

Aspect aspect_of(const read::Call& one, const read::Call& other) {
  const api::Key count = cuda::first_given(one, {"count", "sendcount", "recvcount"});
  if (one.has(Word::kCollective) && one.name() != other.name())
    return {"job-collective-differs",
            "kind",
            {},
            "make every rank call the same collectives in the same order: look for a branch, an "
            "early return or a caught error that depends on the rank or on its data"};
  if (one["datatype"].bits != other["datatype"].bits && count_of(one) == count_of(other))
    return {"job-type-differs", "type", "datatype", "give the data the same type on every rank"};
  if (bytes_of(one) != bytes_of(other) || count_of(one) != count_of(other))
    return {"job-count-differs", "count", count,
            "give every rank the same count: pad uneven data, or exchange the sizes first. If the "
            "two calls are for different data, one side has skipped or added a call before this"};
  if (one["root"].bits != other["root"].bits)
    return {"job-root-differs", "root", "root",
            "pass the same root on every rank, counted within this communicator"};
  return {"job-operator-differs", "operator", "op", "pass the same operator on every rank"};
}

// False if no side can be told to be the wrong one.
bool put_odd_side_first(const Inquiry& inquiry, std::vector<Side>& sides, std::string& grounds) {
  if (sides[sides.size() - 2].steps.size() < sides.back().steps.size()) return true;
  std::vector<Suspect> suspects;
  for (const Side& side : sides) {
    const Side& other = &side == &sides.back() ? sides.front() : sides.back();
    for (const Step* step : side.steps) suspects.emplace_back(step->member->rank, &other.first());
  }
  const std::optional<Surprise> odd = inquiry.habits().oddest(suspects);
  if (!odd) return false;
  grounds = ". " + describe_surprise(*odd, inquiry.symbols);
  std::ranges::stable_partition(sides, [&](const Side& side) {
    return std::ranges::any_of(side.steps,
                               [&](const Step* each) { return each->member->rank == odd->rank; });
  });
  return true;
}

// With how sure it is of whom it blames: by numbers, by habit, or not at all.
std::optional<std::pair<int, Cause>> explain(const Inquiry& inquiry,
                                             const std::vector<Step>& steps) {
  std::vector<Side> sides = sides_of(steps);
  if (sides.size() < 2) return std::nullopt;
  std::string grounds;
  const bool has_minority = put_odd_side_first(inquiry, sides, grounds);
  const Step& odd = sides.front().first();
  const Aspect aspect = aspect_of(odd.call, sides.back().first().call);
  Cause cause{.rule = aspect.rule, .reason = {}, .ranks = {}, .call = odd.call};
  std::vector<std::string> told;
  std::set<uint64_t> blamed;
  for (const Side& side : sides) {
    if (told.size() < kMostSidesTold || &side == &sides.back())
      told.push_back(fmt::format("{} called {}", numbered("rank", side.numbers()),
                                 describe_step(side.first(), inquiry.symbols)));
    for (const Step* step : side.steps) {
      cause.evidence.push_back(step->call);
      const bool is_right = grounds.empty() ? &side == &sides.back() : &side != &sides.front();
      if (has_minority && is_right) continue;
      cause.ranks.push_back(step->member->rank);
      blamed.insert(number_of(*step->member));
    }
  }
  cause.numbers.assign(blamed.begin(), blamed.end());
  const std::string who = numbered("rank", cause.numbers);
  const std::string_view what = odd.channel.is_transfer() ? "transfer" : "collective";
  cause.reason = {
      .confidence = grounds.empty() ? inquiry.if_nothing_was_missed() : Confidence::kLikely,
      .why = fmt::format("at {}, {}{}", describe_position(odd), joined(told, ", but "),
                         has_minority ? grounds : ". Nothing shows which side is wrong"),
      .help = std::string(aspect.help),
      .marked = aspect.parameter,
      .label = "differs",
      .headline = has_minority
                      ? fmt::format("{} called a {} of another {}", who, what, aspect.noun)
                      : fmt::format("{} disagree on the {} of a {}", who, aspect.noun, what),
      .other = sides.back().first().call};
  return std::pair(!has_minority ? 2 : grounds.empty() ? 0 : 1, std::move(cause));
}

// The same bytes in another type are no fault in themselves, unless the ranks are stuck there.
void add_harmless_differences(const Inquiry& inquiry) {
  std::map<std::tuple<Communicator*, Channel, uint64_t>, uint32_t> shapes;
  for (const Rank& rank : inquiry.job.ranks) {
    const Step* step = rank.first_unfinished();
    if (step == nullptr || step->member == nullptr || !inquiry.is_waiting(rank) ||
        !has_timed_out(rank))
      continue;
    const uint32_t shape = shape_of(step->call, true);
    Communicator* communicator = step->member->communicator;
    if (shapes.try_emplace({communicator, step->channel, step->sequence}, shape).first->second !=
            shape &&
        !communicator->difference)
      communicator->difference = {step->channel, step->sequence};
  }
}

}  // namespace

Causes find_difference(const Inquiry& inquiry) {
  // Each search may read its members' files again.
  constexpr size_t kMostSearched = 16;
  add_harmless_differences(inquiry);
  std::vector<std::pair<int, Cause>> found;
  for (const Communicator& communicator : inquiry.job.communicators) {
    if (!communicator.difference || found.size() == kMostSearched) continue;
    if (auto each = explain(inquiry, steps_that_differ(communicator)))
      found.push_back(std::move(*each));
  }
  std::ranges::stable_sort(found, {}, &decltype(found)::value_type::first);
  // A rank that is out of step differs in each of its communicators, and only the first is news.
  Causes causes;
  for (auto& [doubt, cause] : found) {
    const auto same = std::ranges::find_if(causes, [&](const Cause& known) {
      return std::ranges::find_first_of(known.ranks, cause.ranks) != known.ranks.end();
    });
    if (same == causes.end()) {
      causes.push_back(std::move(cause));
    } else if (same->ranks == cause.ranks && cause.call->start_ns < same->call->start_ns) {
      *same = std::move(cause);
    }
  }
  return causes;
}

}  // namespace gputrace::nccl
