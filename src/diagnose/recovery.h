#pragma once

#include <deque>

#include "model/model.h"

// Whether a program put a failure right, by trying again or another way.
namespace gputrace::diagnose {

// A call with what it was working on, which its handles may no longer say later.
struct Attempt {
  read::Call call;
  std::string_view kernel;
  std::optional<read::Call> program;  // The creation of the OpenCL program built or launched.

  static Attempt of(const read::Call& call, const model::Model& model);
};

// Calls that can put right a failure have the same family: any allocation for an allocation, say.
std::string family_of(const read::Signature& signature);

// What came between a failure and a success of the same family.
struct Interval {
  bool other_work = false;      // A launch or a copy succeeded.
  bool other_attempts = false;  // Another call of the family succeeded.
};

// Whether `success` did what `failure` set out to do, or replaced it.
bool redoes(const Attempt& success, const Attempt& failure, Interval interval);

// Whether it is the very same request from the same place: a retry, or the next round of a loop.
bool repeats(const Attempt& success, const Attempt& failure);

// The latest launches and builds that succeeded, to tell a tuner's trials from needed work.
class Trials {
 public:
  void add(const read::Call& success, const model::Model& model);
  // Whether the same place has already done this work in other configurations.
  [[nodiscard]] bool has_others_like(const Attempt& failure) const;

 private:
  std::deque<Attempt> recent_;
};

}  // namespace gputrace::diagnose
