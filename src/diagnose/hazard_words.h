#pragma once

#include "diagnose/rule.h"
#include "model/hazards/hazard.h"

// Hazards in words, for any API. A family says what caused each, and what would mend it.
namespace gputrace::diagnose {

class HazardWords {
 public:
  // What a family calls one of its queues: "the default stream".
  using QueueNoun = std::string (*)(const model::Queue&);
  enum Side { kEarlier, kLater };

  HazardWords(const model::Hazard& its_hazard, const Outcome& its_outcome, QueueNoun noun)
      : hazard(its_hazard), outcome(its_outcome), noun_(noun) {}

  [[nodiscard]] const model::Access& access(Side side) const {
    return side == kEarlier ? hazard.earlier : hazard.later;
  }
  [[nodiscard]] const read::Call& call(Side side) const { return access(side).command->call; }
  // "kernel "scale" at main.c:20 in main"
  [[nodiscard]] std::string doer(Side side) const;
  [[nodiscard]] std::string both() const;
  // "the queue made at main.c:10 in main"
  [[nodiscard]] std::string queue(Side side) const;
  // With no help yet.
  [[nodiscard]] Reason reason() const;

  const model::Hazard& hazard;
  const Outcome& outcome;

 private:
  [[nodiscard]] std::string at(const read::Call& made) const;
  [[nodiscard]] std::string name(Side side) const;
  [[nodiscard]] std::string parameter(Side side) const;
  [[nodiscard]] std::string memory() const;
  [[nodiscard]] std::string deed(Side side, std::string_view object) const;
  void tell_pair(Reason& reason) const;
  void tell_number(Reason& reason) const;

  QueueNoun noun_;
};

struct HazardRules {
  api::Family family;
  HazardWords::QueueNoun noun;
  std::string_view (*rule_of)(const model::Hazard&);
  void (*advise)(std::string_view rule, const HazardWords&, Reason&);

  // Pairs that share their queues and a call site have one cause, and are told together.
  [[nodiscard]] std::vector<Reason> find(std::string_view rule, const Outcome& outcome) const;
};

// A rule's id, as a template's argument.
template <size_t kSize>
struct RuleId {
  // NOLINTNEXTLINE(google-explicit-constructor): it is written as a plain literal.
  constexpr RuleId(const char (&id)[kSize]) { std::ranges::copy(id, text.begin()); }
  std::array<char, kSize> text = {};
};

template <const HazardRules& kRules, RuleId kId>
Rule hazard_rule(std::string_view explanation) {
  return {.id = kId.text.data(), .explanation = explanation, .found = [](const Outcome& outcome) {
            return kRules.find(kId.text.data(), outcome);
          }};
}

}  // namespace gputrace::diagnose
