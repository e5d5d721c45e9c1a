#include "report/diff/first_difference.h"

#include <algorithm>
#include <span>

namespace gputrace::report::diff {
namespace {

using Kind = FirstDifference::Kind;
using Tokens = std::span<const Token>;
using Threads = std::vector<const Sequence*>;
using Counts = std::unordered_map<uint64_t, int64_t>;  // By key.

constexpr size_t kLookAhead = 64;
constexpr size_t kMatchesToRealign = 3;

// How many more of each call one run has than the other.
Counts surplus(const Sequences& one, const Sequences& other) {
  Counts counts;
  for (const auto& [side, step] : {std::pair{&one, 1}, {&other, -1}}) {
    for (const Sequence& thread : side->threads) {
      for (const Token& token : thread.tokens) counts[token.key()] += step;
    }
  }
  return counts;
}

void drop_noise(Sequences& good, Sequences& bad, bool counts_clean_up) {
  Counts balance = surplus(good, bad);
  const bool one_used_a_cache = good.programs_from_binaries != bad.programs_from_binaries;
  for (Sequences* side : {&good, &bad}) {
    for (Sequence& thread : side->threads) {
      std::erase_if(thread.tokens, [&](const Token& token) {
        return (token.category == Category::kCleanUp &&
                (!counts_clean_up || balance[token.key()] == 0)) ||
               (token.category == Category::kProgram && one_used_a_cache);
      });
    }
    std::erase_if(side->threads, [](const Sequence& thread) { return thread.tokens.empty(); });
  }
}

size_t common_prefix(Tokens one, Tokens other) {
  return static_cast<size_t>(std::ranges::mismatch(one, other, {}, &Token::key, &Token::key).in1 -
                             one.begin());
}

// Whether the next few requests match, or all that are left of the shorter.
bool next_requests_match(Tokens one, Tokens other) {
  const size_t length = std::min({one.size(), other.size(), kMatchesToRealign});
  return length > 0 && std::ranges::equal(one.first(length), other.first(length), {},
                                          &Token::request, &Token::request);
}

std::optional<Token> first_of(Tokens tokens) {
  return tokens.empty() ? std::optional<Token>() : tokens.front();
}

// Both start with the calls that differ.
Kind kind_of(Tokens good, Tokens bad) {
  if (good.empty() || bad.empty()) return bad.empty() ? Kind::kMissing : Kind::kExtra;
  if (good[0].request == bad[0].request) return Kind::kOutcome;
  const bool same_function = good[0].function == bad[0].function;
  if (same_function && next_requests_match(good.subspan(1), bad.subspan(1)))
    return Kind::kArguments;
  for (size_t skipped = 1; skipped < kLookAhead; ++skipped) {
    if (skipped < good.size() && next_requests_match(good.subspan(skipped), bad))
      return Kind::kMissing;
    if (skipped < bad.size() && next_requests_match(good, bad.subspan(skipped)))
      return Kind::kExtra;
  }
  return same_function ? Kind::kArguments : Kind::kFunction;
}

std::optional<FirstDifference> compare_threads(const Sequence& good, const Sequence& bad) {
  const size_t same = common_prefix(good.tokens, bad.tokens);
  const Tokens good_rest = Tokens(good.tokens).subspan(same);
  const Tokens bad_rest = Tokens(bad.tokens).subspan(same);
  if ((good_rest.empty() && (good.is_truncated || bad_rest.empty())) ||
      (bad_rest.empty() && bad.is_truncated))
    return {};
  return FirstDifference{kind_of(good_rest, bad_rest), first_of(good_rest), first_of(bad_rest)};
}

// The threads of `one` that have no equal in `other`.
Threads unmatched(const Sequences& one, const Sequences& other) {
  const auto digest = [](const Sequence& thread) {
    uint64_t sum = 0;
    for (const Token& token : thread.tokens)
      sum = (sum ^ sum >> 29U) * 0x100000001b3U + token.key();
    return sum;
  };
  Counts by_digest;
  for (const Sequence& thread : other.threads) ++by_digest[digest(thread)];
  Threads left;
  for (const Sequence& thread : one.threads) {
    if (--by_digest[digest(thread)] < 0) left.push_back(&thread);
  }
  return left;
}

// Work may be shared among threads differently each time, so only a call that one run makes more
// often than the other counts. This finds the first in `one`, as if that were the bad run.
std::optional<FirstDifference> first_surplus(const Threads& one, const Threads& other) {
  Counts available;
  for (const Sequence* thread : other) {
    for (const Token& token : thread->tokens) ++available[token.key()];
  }
  std::vector<std::pair<const Token*, const Sequence*>> in_order;
  for (const Sequence* thread : one) {
    for (const Token& token : thread->tokens) in_order.emplace_back(&token, thread);
  }
  std::ranges::sort(in_order, {}, [](const auto& entry) { return entry.first->position; });
  std::optional<std::pair<const Token*, const Sequence*>> found;
  for (const auto& entry : in_order) {
    if (--available[entry.first->key()] < 0 && !found) found = entry;
  }
  if (!found) return {};
  const Token& token = *found->first;
  const Sequence& thread = *found->second;
  if (other.empty()) return FirstDifference{Kind::kExtra, {}, token};

  // The thread with the longest common prefix may show an earlier difference.
  const Sequence& partner = *std::ranges::max(
      other, {}, [&](const Sequence* each) { return common_prefix(each->tokens, thread.tokens); });
  const size_t same = common_prefix(partner.tokens, thread.tokens);
  const std::optional<FirstDifference> early = compare_threads(partner, thread);
  if (early && early->bad && available[early->bad->key()] < 0) return early;
  if (early && early->kind == Kind::kMissing && same + 1 >= thread.tokens.size()) return early;
  for (const Sequence* each : other) {
    for (const Token& match : each->tokens) {
      if (match.request == token.request && match.key() != token.key())
        return FirstDifference{Kind::kOutcome, match, token};
    }
  }
  return FirstDifference{Kind::kExtra, {}, token};
}

FirstDifference swapped(FirstDifference difference) {
  std::swap(difference.good, difference.bad);
  if (difference.kind == Kind::kMissing || difference.kind == Kind::kExtra)
    difference.kind = difference.kind == Kind::kExtra ? Kind::kMissing : Kind::kExtra;
  return difference;
}

std::optional<FirstDifference> compare_sequences(const Sequences& good, const Sequences& bad) {
  if (good.threads.size() == 1 && bad.threads.size() == 1)
    return compare_threads(good.threads.front(), bad.threads.front());
  const Threads good_left = unmatched(good, bad);
  const Threads bad_left = unmatched(bad, good);
  const auto extra = good.is_complete ? first_surplus(bad_left, good_left) : std::nullopt;
  const auto missing = bad.is_complete ? first_surplus(good_left, bad_left) : std::nullopt;
  if (!extra && !missing) return {};
  if (good_left.size() == 1 && bad_left.size() == 1)
    return compare_threads(*good_left.front(), *bad_left.front());
  return extra ? *extra : swapped(*missing);
}

// Whether the run did nothing that is compared between two of its calls.
bool nothing_between(const Sequences& run, uint64_t from, uint64_t to) {
  return from < to && std::ranges::all_of(
                          run.threads,
                          [&](const Sequence& thread) {
                            const auto next =
                                std::ranges::upper_bound(thread.tokens, from, {}, &Token::position);
                            return next == thread.tokens.end() || next->position >= to;
                          });
}

std::optional<FirstDifference> compare_runs(Sequences good, Sequences bad, bool counts_clean_up) {
  drop_noise(good, bad, counts_clean_up);
  const std::optional<FirstDifference> difference = compare_sequences(good, bad);
  // A failed probe is the first difference if the runs differ right after it, or in nothing else.
  for (const Token& failure : bad.unaligned_failures) {
    if (good.failure_counts.contains(failure_kind(failure))) continue;
    const uint64_t until = difference && difference->bad ? difference->bad->position : UINT64_MAX;
    if (difference && !nothing_between(bad, failure.position, until)) continue;
    const auto match = good.first_by_request.find(failure.request);
    if (match == good.first_by_request.end()) return FirstDifference{Kind::kExtra, {}, failure};
    return FirstDifference{Kind::kOutcome, match->second, failure};
  }
  return difference;
}

}  // namespace

std::optional<FirstDifference> find_first_difference(const Sequences& good, const Sequences& bad,
                                                     bool endings_differ) {
  const std::optional<FirstDifference> difference = compare_runs(good, bad, false);
  // What healthy runs free depends on timing, so that counts only where it may be the explanation:
  // when memory ran out, or when nothing else accounts for the ending.
  const bool suspects_clean_up =
      difference ? difference->bad && difference->bad->ran_out_of_memory : endings_differ;
  return suspects_clean_up ? compare_runs(good, bad, true) : difference;
}

}  // namespace gputrace::report::diff
