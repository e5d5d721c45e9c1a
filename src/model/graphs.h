#pragma once

#include "model/order.h"

namespace gputrace::model {

// The launches that a graph replays: one for each call site and kernel, in the order of capture.
struct Graph {
  std::vector<Operation> launches;
  bool is_complete = true;  // If not, it may have others too.
};

// What was captured into each graph, or added to it node by node.
class Graphs {
 public:
  // Before `order` has seen the operation.
  void apply(const Operation& operation, const Order& order, const Objects& objects);

  // Where the graph's making is missing from the trace, it is all that any capture is known to
  // have taken, and is not complete.
  [[nodiscard]] Graph replayed_by(const read::Call& launch) const;

 private:
  struct Contents : Graph {
    std::set<std::tuple<size_t, uint32_t, std::string_view>> sites;
  };
  using Shared = std::shared_ptr<Contents>;

  void add(Shared& graph, const Operation& launch);
  void add_all(Shared& graph, const Shared& from);
  void follow_capture(const Operation& operation, const read::Call& begin);
  [[nodiscard]] Shared find(uint64_t handle) const;

  std::unordered_map<uint64_t, Shared> graphs_;
  std::map<std::pair<uint32_t, uint64_t>, Shared> captures_;  // By the call that began each.
  Shared ever_captured_;
  size_t stored_ = 0;
};

}  // namespace gputrace::model
