#pragma once

#include <deque>

#include "model/objects.h"

// Whether a program put a failure right, by trying again or another way. Names are compared only
// for equality, so renaming a kernel changes nothing.
namespace gputrace::diagnose {

// The middle two are both unknown, and nothing that rests on them is confirmed.
enum class Recovery { kDisproved, kUnlikely, kLikely, kProved };

// A call with what it was working on, which its handles may no longer say later.
struct Attempt {
  model::Operation call;
  std::optional<read::Call> program;  // The creation of the program that is built or launched.
  std::vector<uint64_t> pointers;     // Among a kernel's arguments, in order.

  static Attempt of(const model::Operation& call, const model::Objects& objects);
};

// Calls that can put right a failure have the same purpose: any allocation for an allocation, say.
std::string purpose_of(const read::Signature& signature);

// What the failure's thread did before a success of the same purpose.
struct Interval {
  bool other_work = false;      // A launch or a copy succeeded.
  bool other_attempts = false;  // Another call of that purpose succeeded.
  bool made_room = false;       // It released something.
  bool went_round = false;  // It came back to a call site that it had passed before the failure.
};

// What `success` shows about `failure`.
Recovery recovery_by(const Attempt& success, const Attempt& failure, Interval interval);

// One thread's latest launches and builds that succeeded, to tell a tuner's trials from needed
// work.
class Trials {
 public:
  void add(const model::Operation& success, const model::Objects& objects);
  // Whether the same call site has already done this work in other configurations.
  [[nodiscard]] bool has_others_like(const Attempt& failure) const;

 private:
  struct Trial {
    read::Call call;
    std::string_view kernel;
    std::optional<read::Call> program;
  };

  std::vector<Trial> recent_;  // A ring.
  size_t latest_ = 0;
};

}  // namespace gputrace::diagnose
