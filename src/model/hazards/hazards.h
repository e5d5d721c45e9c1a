#pragma once

#include "model/hazards/access_reader.h"
#include "model/hazards/hazard_list.h"
#include "read/ending.h"

namespace gputrace::model {

// Looks for faults in which every call succeeds, in one pass beside the model. Each piece of memory
// remembers the accesses that are not yet revealed to have finished, and a new one is held against
// those.
class Hazards {
 public:
  Hazards(const Model& model, const read::Ending& ending);

  // Before the model has seen a call that was made at this time.
  void advance_to(uint64_t time_ns) {
    if (time_ns > ending_ns_) note_unwaited_results();
  }
  // After the model has seen the operation.
  void apply(const Operation& operation);
  // Calls are missing up to this time, and any of them may have been a wait.
  void forget_before(uint64_t time_ns);
  void finish();

  [[nodiscard]] std::span<const std::shared_ptr<const Hazard>> found() const { return found_; }
  // Whether work went to more than one queue, or to one that is out of order.
  [[nodiscard]] bool has_concurrency() const { return has_concurrency_; }
  [[nodiscard]] bool has_forgotten() const { return has_forgotten_ || list_.was_full(); }

 private:
  struct Graph {
    std::vector<Touch> touches;
    std::vector<Hazard> hazards;  // Within it. They count once it is launched.
  };
  struct Capture {
    Order::Captures::key_type origin;
    Order order{Order::Captured::kRuns};
    std::map<std::shared_ptr<MemoryUse>, AccessTable> accesses = {};
    std::vector<Hazard> hazards = {};
  };
  // A graph's launch, whose accesses are entered only once something runs beside it.
  struct Replay {
    std::shared_ptr<const Command> command;
    Place place;
    std::shared_ptr<const Graph> graph;
  };
  struct Wait {
    read::Call call;
    uint64_t signalled_ns = 0;  // Of its event, by then.
  };
  struct Result {
    Touch touch;
    bool is_usually_waited_for = false;
  };

  void note_circumstances(const Operation& operation);
  void note_misread(const Operation& operation);
  void note_wait(const Operation& wait);
  void take_touches(const Operation& operation);
  void take_captured(const Operation& operation, Capture& capture);
  [[nodiscard]] bool concerns_graph(const Operation& operation) const;
  void follow_graphs(const Operation& operation);
  void replay(const Operation& launch, Place place);
  void enter_replays_beside(Place place);
  void look_at(const Operation& operation, const Touch& touch);
  void note_result(const Touch& touch);
  void note_unwaited_results();
  void release_held();

  // Holds the access against those in the table, and then moves it there. With a `capture`, the
  // order is that one's.
  void meet(Touch& touch, AccessTable& accesses, Capture* capture = nullptr);
  Conflict judge(const Access& earlier, const Touch& later, Conflict to_beat, Capture* capture);
  void report(Hazard::Kind kind, Conflict conflict, const Access& earlier, const Touch& later);
  [[nodiscard]] Hazard describe(Hazard::Kind kind, Conflict conflict, const Access& earlier,
                                const Touch& later) const;
  void find_missed_wait(Hazard& race) const;
  [[nodiscard]] const Object* handle_of(const read::Call& call) const;
  [[nodiscard]] Place place_of(const Operation& operation) const;
  [[nodiscard]] std::shared_ptr<const Command> command_of(const Operation& operation) const;

  const Model& model_;
  const Order& order_;
  AccessReader reader_;
  HazardList list_;
  uint64_t
      ending_ns_;  // What the program does after that, as it cleans up, is no wait for a result.
  bool has_bad_ending_;
  uint64_t since_ns_;
  uint64_t hidden_until_ns_ = 0;  // Memory that was made before then may have been written unseen.
  uint64_t last_wait_ns_ = 0;
  // Of the last two commands that wrote something which the host may be polling.
  std::array<uint64_t, 2> flags_ns_ = {};
  int64_t stored_count_ = 0;  // Of accesses, or more.
  uint64_t last_allocation_ns_ = 0;
  std::optional<Queue> first_queue_;
  bool has_concurrency_ = false;
  bool has_forgotten_ = false;

  std::vector<Hazard> held_;  // Until the user events are set, anything may come to order them.
  std::unordered_map<uint64_t, Wait> waits_;               // By queue, its latest for an event.
  std::map<std::pair<size_t, uint32_t>, Result> results_;  // By call site, the latest.
  std::optional<Touch> upload_;
  std::map<std::pair<uint32_t, uint64_t>, Capture> captures_;  // By the call that began each.
  std::unordered_map<uint64_t, std::shared_ptr<Graph>> graphs_;
  size_t graph_touches_ = 0;
  std::vector<Replay> replays_;
  std::vector<std::shared_ptr<const Hazard>> found_;
};

}  // namespace gputrace::model
