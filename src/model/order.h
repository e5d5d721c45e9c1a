#pragma once

#include <set>

#include "model/objects.h"

namespace gputrace::model {

// What is not known to have finished: launches, copies or held commands from one call site, or a
// user event.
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

// Where a command stands in the order. It has none if it does not run, or its queue is not known.
struct Place {
  uint64_t lane = 0;
  uint64_t time_ns = 0;

  explicit operator bool() const { return lane != 0; }
};

// A step down from a wait: to the event that it, or a command in its queue, waits for.
struct Dependency {
  std::optional<read::Call> waiter;  // That command.
  read::Call signaller;
  Queue queue;  // The signaller's.
};

// Which work comes before which, by vector clocks. Work that runs in order forms a lane, and a
// clock says how far each lane has come. A clean wait finishes all that its clock covers.
//
// Doubt counts both ways. Work is *finished* only once that is proved, so no suspect is missed. It
// is *revealed* as soon as the program can have learnt of its end, so no race is made up.
class Order {
 public:
  // From least to most doubt: what a command waits for, besides other work.
  enum class Hold : uint8_t { kNone, kUserEvent, kUnseen };

  using Captures = std::map<std::tuple<api::Family, uint64_t, uint64_t>, read::Call>;

  // Within one graph, captured work has an order too.
  enum class Captured : uint8_t { kDoesNotRun, kRuns };

  explicit Order(Captured captured = Captured::kDoesNotRun) : captured_(captured) {}

  void apply(const Operation& operation, const Objects& objects);

  // These seven speak of the operation that was last applied.
  [[nodiscard]] Place place() const { return place_; }
  // The same for work, even if its queue may be ordered with others in ways that are not known.
  [[nodiscard]] Place own_place() const { return own_place_; }
  [[nodiscard]] bool comes_after(Place earlier) const;
  [[nodiscard]] Hold hold() const { return hold_; }
  [[nodiscard]] bool is_revealed(Place place) const;
  [[nodiscard]] bool may_come_after(Place earlier) const;
  [[nodiscard]] bool comes_after_all() const;
  [[nodiscard]] bool is_finished(Place place) const;
  // The same as `is_revealed`, once every wait so far has returned.
  [[nodiscard]] bool will_be_revealed(Place place) const;
  // Whether a user event that held a command at that time has yet to be set.
  [[nodiscard]] bool is_still_held(uint64_t time_ns) const;
  // Whether a graph may have been changed, or may wait for or signal something outside itself.
  [[nodiscard]] bool doubts_graphs() const { return doubts_graphs_; }

  // All oldest first.
  [[nodiscard]] std::vector<Work> unfinished(api::Family family, Role role) const;
  // What an operation that has not been applied comes after. Any other unfinished work may run
  // beside it.
  [[nodiscard]] std::vector<Work> awaited_by(const Operation& operation) const;
  // The events through which such an operation waits for that work. Empty if it needs none, or if
  // they are not known.
  [[nodiscard]] std::vector<Dependency> path_to(const Operation& wait, const Work& work) const;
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
    // Oldest first. Most is soon finished, so it is only merged by call site once there is much.
    std::vector<Work> work;
    size_t merge_at = 0;
    uint64_t forgotten_until_ns = 0;  // Unless it is zero, work from before then is missing.
    uint64_t last_ns = 0;             // Of its latest command.
    uint64_t revealed_ns = 0;
    uint64_t finished_ns = 0;
    Hold hold = Hold::kNone;  // Unless it is none, the lane stands for that and not for work.
  };
  struct Timeline {
    Queue::Kind kind = {};
    uint64_t lane = 0;
    std::vector<uint64_t> side_lanes = {};  // Out of order, each command has its own.
    Clock after = {};                       // What its next command comes after.
    Clock awaited = {};                     // Out of order, all that its commands have come after.
    // These stand in turn for the commands that found no side lane, as if each ran in order.
    std::vector<uint64_t> spill_lanes = {};
    size_t spill_count = 0;
    // When the call of its latest command began, and ended.
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;
    uint64_t held_lane = 0;
    std::vector<Dependency> dependencies = {};  // The latest on each of a few other queues.
  };
  struct Event {
    Clock clock;
    std::optional<read::Call> capture = {};
    uint64_t user_lane = 0;
    uint64_t own_lane = 0;  // Of the command that it stands for.
    std::optional<Dependency> source = {};
  };

  // A wait on one thread reveals nothing to the others until it has returned.
  struct Revelation {
    uint64_t at_ns = 0;
    Place place;
  };

  [[nodiscard]] const Event* event(const Operation& operation, uint64_t handle) const;
  void fill_clock(const Operation& operation, Clock& clock) const;
  [[nodiscard]] std::vector<Work> gather(
      const std::function<bool(uint64_t, const Lane&, const Work&)>& fits) const;
  bool follow_capture(const Operation& operation);
  void follow_user_event(const Operation& operation);
  void enqueue(const Operation& operation);
  static void note_dependency(const Operation& operation, const Event& awaited, Timeline& timeline);
  uint64_t side_lane(Timeline& timeline);
  Lane& extend(uint64_t id, const Operation& operation);
  void add_work(uint64_t id, const Operation& operation);
  void reveal(const Operation& operation, Operation::Reveals reveals, uint64_t at_ns);
  void reveal_until(uint64_t now_ns);
  void retire_if_idle(std::map<uint64_t, Lane>::iterator lane);
  void run(const Operation& operation);
  static Site site_of(const Operation& operation) {
    return {operation.signature->index, operation.stack_id, operation.kernel_handle};
  }
  static void merge_by_site(Lane& lane);
  void finish(uint64_t id, uint64_t time_ns);
  void prune();

  std::map<uint64_t, Lane> lanes_;  // Only those with work that is unfinished or not revealed.
  std::vector<Work> spare_work_;    // The room of the last lane to be finished.
  std::map<Captures::key_type, Timeline> timelines_;
  std::map<std::pair<api::Family, uint64_t>, Event> events_;
  Captures captures_;
  Clock clock_;  // Of the operation being applied.
  Place place_;
  Place own_place_;
  Hold hold_ = Hold::kNone;
  std::vector<Revelation> revelations_;
  uint64_t next_revelation_ns_ = UINT64_MAX;
  std::map<uint64_t, uint64_t>
      held_since_ns_;  // By the lane of each user event that holds a command.
  Captured captured_;
  bool has_holds_ = false;
  bool doubts_graphs_ = false;

  uint64_t last_lane_ = 0;
  size_t prune_at_ = 0;
  std::set<uint32_t> threads_that_saw_the_fault_;
  std::optional<FailedWork> failed_work_;
  bool forgot_events_ = false;
};

}  // namespace gputrace::model
