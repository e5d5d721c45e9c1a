#pragma once

#include <deque>
#include <map>
#include <set>

#include "model/objects.h"

namespace gputrace::model {

// A user event whose status has not been set, and what is held up behind it.
struct Gate {
  read::Call created;
  std::optional<read::Call> first_held;  // The first command that waits for it.
  std::set<uint64_t> events;             // Its own handle, and those of the commands held up.
  std::set<uint64_t> queues;
};

// What OpenCL's rules need to know beyond the objects themselves.
class OpenClState {
 public:
  // Before `objects` has seen the call.
  void apply(const read::Call& call, const Objects& objects);

  // Null unless a user event keeps this wait or command from finishing.
  [[nodiscard]] const Gate* gate_before(const read::Call& call, const Objects& objects) const;
  [[nodiscard]] bool is_unset(uint64_t user_event) const { return unset_.contains(user_event); }
  // The pointers that mapping a memory object has returned, and that are not yet unmapped.
  [[nodiscard]] std::vector<uint64_t> mappings_of(uint64_t memory) const;
  // The latest reads and writes that did not block, and have not been waited for.
  [[nodiscard]] const std::deque<read::Call>& pending_transfers() const { return transfers_; }
  // Handles of live objects.
  [[nodiscard]] const std::set<uint64_t>& images() const { return images_; }
  [[nodiscard]] const std::set<uint64_t>& kernels() const { return kernels_; }

 private:
  void follow_creation(const read::Call& call);
  void follow_command(const read::Call& call, const Objects& objects);
  void forget(const read::Call& release);

  std::vector<Gate> gates_;
  std::deque<read::Call> transfers_;
  std::set<uint64_t> unset_;
  std::multimap<uint64_t, uint64_t> mappings_;
  std::set<uint64_t> images_;
  std::set<uint64_t> kernels_;
};

// The value for a key in a list of properties.
std::optional<uint64_t> property_in(const read::Value& pairs, uint64_t key);
// The CL_QUEUE_* bits that a call creating a queue asks for.
uint64_t queue_properties(const read::Call& creation);

}  // namespace gputrace::model
