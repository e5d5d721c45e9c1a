#pragma once

#include <set>

#include "model/objects.h"

namespace gputrace::model {

// What is not known to have finished: launches or copies from one call site, or a user event.
struct Work {
  Operation latest;  // For a user event that was cancelled, the call that did so.
  uint64_t count = 0;
  uint64_t since_ns = 0;
  std::optional<read::Call> first_held = {};  // The first command to wait for a user event.
};

// Work that was accepted and is known to have failed, from its event or from GPUTRACE_SYNC.
struct FailedWork {
  read::Call call;
  Owner owner;
  int64_t status = 0;
  bool was_reported = false;  // One of the program's own calls has said so since.
};

// The launches that may have faulted.
struct Suspects {
  std::vector<Work> launches;  // Oldest first.
  bool is_complete = true;     // If not, the one that did may be missing.
};

// Which work comes before which, by vector clocks. Work that runs in order forms a lane, and a
// clock says how far each lane has come. A clean wait finishes all that its clock covers. Where the
// order is not known, none is assumed: work stays unfinished.
class Order {
 public:
  using Captures = std::map<std::tuple<api::Family, uint64_t, uint64_t>, read::Call>;

  void apply(const Operation& operation, const Objects& objects);

  // All oldest first.
  [[nodiscard]] std::vector<Work> unfinished(api::Family family, Role role) const;
  // What an operation that has not been applied comes after. Any other unfinished work may run
  // beside it.
  [[nodiscard]] std::vector<Work> awaited_by(const Operation& operation) const;
  // Those in one context, less any that CUPTI saw finish.
  [[nodiscard]] Suspects suspects(api::Family family, uint64_t context) const;

  // The first.
  [[nodiscard]] const std::optional<FailedWork>& failed_work() const { return failed_work_; }
  // For each queue that is being captured into a graph, the call that began the capture.
  [[nodiscard]] const Captures& captures() const { return captures_; }

  // Whether a limit has left the work that is still unfinished in doubt.
  [[nodiscard]] bool has_forgotten() const;

 private:
  // For each lane, a time: it covers the work that had been queued by then.
  using Clock = std::vector<std::pair<uint64_t, uint64_t>>;
  using Site = std::tuple<size_t, uint32_t, uint64_t>;  // Signature, stack and kernel.
  struct Lane {
    api::Family family = {};
    uint64_t context = 0;
    std::map<Site, Work> work;
    uint64_t forgotten_until_ns = 0;  // Unless it is zero, work from before then is missing.
  };
  struct Timeline {
    Queue::Kind kind = {};
    uint64_t lane = 0;
    std::vector<uint64_t> side_lanes = {};  // Out of order, each command has its own.
    Clock after = {};                       // What its next command comes after.
  };
  struct Event {
    Clock clock;
    std::optional<read::Call> capture = {};
    uint64_t user_lane = 0;
  };

  [[nodiscard]] const Event* event(const Operation& operation, uint64_t handle) const;
  void fill_clock(const Operation& operation, Clock& clock) const;
  [[nodiscard]] std::vector<Work> gather(
      const std::function<bool(uint64_t, const Lane&, const Work&)>& fits) const;
  bool follow_capture(const Operation& operation);
  void follow_user_event(const Operation& operation);
  void enqueue(const Operation& operation);
  void add_work(uint64_t lane, const Operation& operation);
  static void forget_older_half(Lane& lane);
  void finish(uint64_t lane, uint64_t time_ns);
  void prune();

  std::unordered_map<uint64_t, Lane> lanes_;  // Only those with unfinished work.
  std::map<Captures::key_type, Timeline> timelines_;
  std::map<std::pair<api::Family, uint64_t>, Event> events_;
  Captures captures_;
  Clock clock_;  // Of the operation being applied.
  uint64_t last_lane_ = 0;
  size_t prune_at_ = 0;
  std::set<uint32_t> threads_that_saw_the_fault_;
  std::optional<FailedWork> failed_work_;
  bool forgot_events_ = false;
};

}  // namespace gputrace::model
