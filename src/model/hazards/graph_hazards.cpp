// The part of Hazards that follows graphs. What is captured has an order of its own, and each
// launch then makes all its accesses at once.

#include <algorithm>

#include "model/hazards/hazards.h"

namespace gputrace::model {
namespace {

// These bound the viewer's time and memory.
constexpr size_t kMostCaptures = 64;
constexpr size_t kMostGraphTouches = 200'000;
constexpr size_t kMostReplays = 16;

Touch in_launch(Touch touch, const std::shared_ptr<const Command>& launch, Place place) {
  Access& access = touch.access;
  if (!access.node) access.node = access.command;
  access.command = launch;
  access.place = place;
  access.is_disturbed = true;
  return touch;
}

}  // namespace

bool Hazards::concerns_graph(const Operation& operation) const {
  if (operation.has(Word::kBeginsCapture) || operation.has(Word::kEndsCapture)) return true;
  return !graphs_.empty() && (operation.has(Word::kBecomes) || operation.has(Word::kAddsTo) ||
                              (operation.effect() == Effect::kReleases &&
                               graphs_.contains(operation.subject().number())));
}

void Hazards::follow_graphs(const Operation& operation) {
  const auto handle = [&](const api::Operand& operand) { return operation.number_of(operand); };
  if (operation.has(Word::kBeginsCapture)) {
    if (captures_.size() < kMostCaptures)
      captures_.try_emplace({operation.thread, operation.number}, operation.queue->key());
  } else if (operation.has(Word::kEndsCapture)) {
    const auto ended = std::ranges::find_if(captures_, [&](const auto& entry) {
      return operation.queue && entry.second.origin == operation.queue->key();
    });
    graphs_.erase(operation.subject().number());
    if (ended == captures_.end()) return;
    auto graph = std::make_shared<Graph>(std::vector<Touch>(), std::move(ended->second.hazards));
    for (const auto& [memory, accesses] : ended->second.accesses) {
      for (Access& access : accesses.all()) graph->touches.push_back({memory, std::move(access)});
    }
    std::ranges::sort(graph->touches, {}, [](const Touch& each) {
      return std::pair(each.access.place.time_ns, each.access.argument);
    });
    captures_.erase(ended);
    graph_touches_ += graph->touches.size() + 1;
    if (graph_touches_ > kMostGraphTouches) {
      graphs_.clear();
      graph_touches_ = 0;
    }
    if (operation.succeeded()) graphs_[operation.subject().number()] = std::move(graph);
  } else if (operation.has(Word::kBecomes)) {
    const api::Clause& becomes = operation.clause(Word::kBecomes);
    const auto from = graphs_.find(handle(becomes[Word::kFrom]));
    const std::shared_ptr<Graph> contents = from == graphs_.end() ? nullptr : from->second;
    contents ? void(graphs_[handle(becomes.first())] = contents)
             : void(graphs_.erase(handle(becomes.first())));
  } else {
    graphs_.erase(handle(
        operation.clause(operation.has(Word::kAddsTo) ? Word::kAddsTo : Word::kReleases).first()));
  }
}

void Hazards::take_captured(const Operation& operation, Capture& capture) {
  capture.order.apply(operation, model_.objects());
  const Place place = capture.order.place();
  if (!place || !operation.signature->is_work() || operation.has(Word::kReplays)) return;
  const std::shared_ptr<const Command> command = command_of(operation);
  for (Touch& touch : reader_.touches) {
    touch.access.command = command;
    touch.access.place = place;
    touch.memory->is_fresh = false;
    meet(touch, capture.accesses[touch.memory], &capture);
  }
}

void Hazards::replay(const Operation& launch, Place place) {
  const auto found = graphs_.find(launch.number_of(launch.clause(Word::kReplays).first()));
  if (found == graphs_.end() || !place || order_.doubts_graphs()) return;
  for (Hazard& hazard : std::exchange(found->second->hazards, {})) {
    hazard.is_within_graph = true;
    if (list_.is_new(hazard.kind, hazard.conflict, hazard.earlier, hazard.later))
      list_.add(std::move(hazard));
  }
  if (!list_.may_name(launch)) return;
  enter_replays_beside(place);
  const std::shared_ptr<const Command> command = command_of(launch);
  std::erase_if(replays_, [&](const Replay& each) {
    return each.graph == found->second && !list_.is_fixed();
  });
  if (order_.comes_after_all() && replays_.size() < kMostReplays) {
    replays_.push_back({command, place, found->second});
    return;
  }
  for (const Touch& captured : found->second->touches) {
    Touch touch = in_launch(captured, command, place);
    meet(touch, touch.memory->accesses);
  }
}

void Hazards::enter_replays_beside(Place place) {
  std::erase_if(replays_, [&](const Replay& each) {
    if (order_.is_revealed(each.place)) return true;
    if (place && order_.may_come_after(each.place)) return false;
    for (const Touch& touch : each.graph->touches) {
      const AccessTable::Span span = span_of(touch.access, *touch.memory);
      touch.memory->accesses.visit_near(span, true, [](Access& other) {
        other.is_disturbed = true;
        return AccessTable::Fate::kKept;
      });
      touch.memory->accesses.add(span, in_launch(touch, each.command, each.place).access, order_);
    }
    return true;
  });
}

}  // namespace gputrace::model
