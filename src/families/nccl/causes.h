#pragma once

#include "diagnose/diagnosis.h"
#include "families/nccl/fates.h"
#include "families/nccl/words.h"

// The things that can bring a job down. Each is looked for only if none before it was found.
namespace gputrace::nccl {

using diagnose::Confidence;
using diagnose::Reason;

struct Cause {
  std::string_view rule;
  Reason reason;
  std::vector<Rank*> ranks;  // Those to blame, if they can be told.
  std::vector<uint64_t> numbers =
      {};  // In their place, for ranks that have no process of their own.
  std::optional<read::Call> call = {};
  bool is_a_wait = false;  // It might yet have come right, given time.
  std::vector<read::Call> evidence = {};
};
using Causes = std::vector<Cause>;

// What a search for a cause may look at.
class Inquiry {
 public:
  Inquiry(Job& job, const diagnose::Diagnosis& diagnosis, symbols::Symbolizer& symbols);

  [[nodiscard]] Fate fate(const Rank& rank) const { return fates_.at(&rank); }
  // Its own first finding, if that is a fault on its GPU or what it died of; else null.
  [[nodiscard]] const diagnose::Finding* fault_of(const Rank& rank) const;
  [[nodiscard]] bool has_own_trouble(const Rank& rank) const {
    return fate(rank) == Fate::kDied || fault_of(rank) != nullptr;
  }
  // For the GPU, or for another rank.
  [[nodiscard]] bool is_waiting(const Rank& rank) const { return waiting_.contains(&rank); }
  [[nodiscard]] std::vector<Rank*> ranks_where(const std::function<bool(const Rank&)>& fits) const;
  [[nodiscard]] const Habits& habits() const;
  // For a reason that rests on what a rank did not do.
  [[nodiscard]] Confidence if_nothing_was_missed() const;

  Job& job;
  symbols::Symbolizer& symbols;
  const std::vector<Meeting> meetings;

 private:
  std::map<const Rank*, Fate> fates_;
  std::set<const Rank*> waiting_;
  std::map<const read::Process*, const diagnose::Finding*> faults_;
  mutable std::optional<Habits> habits_;
};

// Whether a rank's finding is only what waiting for another, or losing another, looks like.
bool is_symptom(const diagnose::Finding& finding);

Causes find_bad_set_up(const Inquiry& inquiry);
Causes find_difference(const Inquiry& inquiry);
Causes find_death(const Inquiry& inquiry);
Causes find_absence(const Inquiry& inquiry);
Causes find_deadlock(const Inquiry& inquiry);
Causes find_stall(const Inquiry& inquiry);

// A way in which some ranks' drivers, libraries or settings differ from the rest.
struct Oddity {
  std::vector<Rank*> ranks;
  std::string text;
  bool breaks_nccl = false;
};
std::vector<Oddity> find_oddities(Job& job);
Cause blame_oddity(const Oddity& oddity, std::string_view trouble);
// Empty unless two ranks work on one GPU.
std::string describe_shared_gpu(Job& job);

}  // namespace gputrace::nccl
