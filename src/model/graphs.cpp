#include "model/graphs.h"

namespace gputrace::model {
namespace {

// These bound the viewer's memory. A graph that is forgotten is as one whose making was not seen.
constexpr size_t kMostLaunches = 4096;
constexpr size_t kMostStored = 500'000;

}  // namespace

Graphs::Shared Graphs::find(uint64_t handle) const {
  const auto found = graphs_.find(handle);
  return found == graphs_.end() ? nullptr : found->second;
}

// Graphs share their contents until one of them changes.
void Graphs::add(Shared& graph, const Operation& launch) {
  const std::tuple site(launch.signature->index, launch.stack_id, launch.kernel);
  if (graph && graph->sites.contains(site)) return;
  if (graph.use_count() != 1) {
    graph = graph ? std::make_shared<Contents>(*graph) : std::make_shared<Contents>();
    stored_ += graph->launches.size();
  }
  if (graph->launches.size() == kMostLaunches ||
      (launch.kernel.empty() && launch.has(Word::kAddsTo))) {
    graph->is_complete = false;
    return;
  }
  graph->sites.insert(site);
  graph->launches.push_back(launch);
  ++stored_;
}

void Graphs::add_all(Shared& graph, const Shared& from) {
  graph = graph ? std::make_shared<Contents>(*graph) : std::make_shared<Contents>();
  stored_ += graph->launches.size();
  graph->is_complete = graph->is_complete && from && from->is_complete;
  for (size_t index = 0; from && index < from->launches.size(); ++index)
    add(graph, from->launches[index]);
}

void Graphs::follow_capture(const Operation& operation, const read::Call& begin) {
  const std::pair id(begin.thread, begin.number);
  if (operation.has(Word::kReplays)) {
    add_all(captures_[id], find(operation.number_of(operation.clause(Word::kReplays).first())));
  } else if (operation.role() == Role::kLaunches) {
    add(captures_[id], operation);
  } else if (operation.has(Word::kEndsCapture)) {
    const auto ended = captures_.extract(id);
    const Shared taken = ended ? ended.mapped() : std::make_shared<Contents>();
    const uint64_t extended = begin.number_of(begin.clause(Word::kAddsTo).first());
    extended != 0 ? add_all(graphs_[extended], taken)
                  : void(graphs_[operation.subject().number()] = taken);
  }
}

void Graphs::apply(const Operation& operation, const Order& order, const Objects& objects) {
  if (operation.depth != 0 || !operation.succeeded()) return;
  if (stored_ + graphs_.size() > kMostStored) *this = {};
  const auto capture = operation.queue && !order.captures().empty()
                           ? order.captures().find(operation.queue->key())
                           : order.captures().end();
  const bool is_captured = capture != order.captures().end();
  if (operation.role() == Role::kLaunches && !operation.has(Word::kReplays) &&
      (is_captured || (operation.is_sample && operation.notes()["during_capture"])))
    add(ever_captured_, operation);
  if (operation.is_sample) return;
  if (is_captured) return follow_capture(operation, capture->second);
  const auto handle = [&](const api::Operand& operand) { return operation.number_of(operand); };
  if (operation.has(Word::kBecomes)) {
    const api::Clause& becomes = operation.clause(Word::kBecomes);
    graphs_[handle(becomes.first())] = find(handle(becomes[Word::kFrom]));
  } else if (operation.has(Word::kAddsTo) && !operation.has(Word::kBeginsCapture)) {
    const api::Clause& adds = operation.clause(Word::kAddsTo);
    const uint64_t child =
        operation.number_of(adds[Word::kFrom], operation.notes()["child_graph"].number());
    if (child != 0) return add_all(graphs_[handle(adds.first())], find(child));
    if (operation.notes()["kernel"].kind == read::Value::Kind::kNull) return;
    Operation node = operation;
    node.kernel = objects.kernel_symbol(operation);
    add(graphs_[handle(adds.first())], node);
  } else if (operation.effect() == Effect::kCreates && !graphs_.empty()) {
    graphs_.erase(operation.subject().number());
  }
}

Graph Graphs::replayed_by(const read::Call& launch) const {
  const Shared own = find(launch.number_of(launch.clause(Word::kReplays).first()));
  if (own && (own->is_complete || !own->launches.empty())) return *own;
  return {ever_captured_ ? ever_captured_->launches : std::vector<Operation>(), false};
}

}  // namespace gputrace::model
