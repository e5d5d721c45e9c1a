#pragma once

#include "model/operation.h"

namespace gputrace::model {

// One thread that asks again and again whether something has finished, which is a wait by other
// means.
class Polling {
 public:
  // For each of the thread's outermost calls.
  void apply(const Operation& call) {
    latest_number_ = call.number;
    if (call.found_unfinished) {
      if (!is_on()) {
        poll_ = call;
        count_ = 0;
      }
      if (!is_about_the_same(call)) return;
      poll_.number = call.number;
      ++count_;
    } else if (count_ != 0 && (call.signature->is_work() || is_about_the_same(call))) {
      longest_ns_ = std::max(longest_ns_, call.start_ns - std::min(call.start_ns, poll_.start_ns));
      count_ = 0;
    }
  }

  // A watchdog asks about many things in each round.
  [[nodiscard]] bool is_on() const {
    constexpr uint64_t kLongestRound = 256;
    return count_ != 0 && latest_number_ - poll_.number <= kLongestRound;
  }
  // One look may be no wait.
  [[nodiscard]] bool is_waiting() const { return is_on() && count_ > 2; }
  // With the number of the latest, and the time of the first.
  [[nodiscard]] const Operation& poll() const { return poll_; }
  [[nodiscard]] uint64_t longest_ns() const { return longest_ns_; }

 private:
  [[nodiscard]] bool is_about_the_same(const Operation& call) const {
    return call.signature->result_index() != 0 && call.signature->types[0] != nullptr &&
           call.signature->types[0] == poll_.signature->types[0] &&
           (call.completes != Operation::Completes::kNothing || call.found_unfinished ||
            call.has(Word::kReports) || call.effect() == Effect::kReleases) &&
           call.input(0).bits == poll_.input(0).bits;
  }

  Operation poll_;
  uint64_t count_ = 0;
  uint64_t latest_number_ = 0;
  uint64_t longest_ns_ = 0;
};

}  // namespace gputrace::model
