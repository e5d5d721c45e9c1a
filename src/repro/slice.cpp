#include "repro/slice.h"

#include <ranges>
#include <unordered_set>

#include "repro/uploads.h"

namespace gputrace::repro {
namespace {

using Role = Part::Role;

// How far back the contents of buffers are followed. With no data they would be wrong anyway, and
// a short program is worth more.
constexpr size_t kMostStages = 8;
constexpr size_t kMostWritesWithData = 200;
constexpr size_t kMostAwaited = 64;
constexpr size_t kMostKindsHeld = 100;
// Objects that hold no memory matter only in numbers.
constexpr uint64_t kFewestLeaked = 100;

class Slicer {
 public:
  Slicer(const Aim& aim, const History& history) : aim_(aim), history_(history) {}

  Slice cut() && {
    for (const StepPointer& step : history_.aimed_at) add(step, Role::kExact);
    for (const StepPointer& step : history_.settings) add(step, Role::kPrepares);
    if (aim_.kind == Aim::Kind::kResults) {
      add_all_work();
    } else {
      add_awaited();
      if (aim_.needs_contents()) add_writers();
    }
    add_holdings();
    for (auto& [id, part] : parts_) slice_.parts.push_back(std::move(part));
    std::ranges::stable_partition(slice_.parts,
                                  [&](const Part& part) { return !aim_.judges(part.step->call); });
    return std::move(slice_);
  }

 private:
  void add(const StepPointer& step, Role role) {
    std::vector<std::pair<StepPointer, Role>> wanted = {{step, role}};
    while (!wanted.empty()) {
      const auto [next, its_role] = std::move(wanted.back());
      wanted.pop_back();
      const auto [entry, is_new] = parts_.try_emplace(next->id, Part{next, its_role});
      entry->second.role = std::max(entry->second.role, its_role);
      if (!is_new) continue;
      for (const StepPointer& needed : next->needs) wanted.emplace_back(needed, Role::kPrepares);
    }
  }

  [[nodiscard]] bool has(const Reference& reference) const {
    return parts_.contains(reference.object.first);
  }

  void add_all_work() {
    for (const StepPointer& command : history_.commands) {
      const bool frees = command->call.effect() == model::Effect::kReleases;
      if (frees ? std::ranges::all_of(
                      command->references,
                      [&](const Reference& each) { return each.storage == 0 || has(each); })
                : command->call.signature->is_work())
        add(command, Role::kPrepares);
    }
    // The last call is waited for like the rest.
    if (!aim_.judged) parts_[history_.aimed_at.back()->id].role = Role::kPrepares;
    for (const StepPointer& awaited : history_.aimed_at.back()->awaited) add(awaited, Role::kExact);
    slice_.left_out_writes = history_.forgotten_commands;
  }

  void add_awaited() {
    std::vector<StepPointer> exact = history_.aimed_at;
    for (const StepPointer& command : history_.commands) {
      if (std::ranges::any_of(history_.awaited,
                              [&](const read::Call& call) { return call.is(command->call); }))
        exact.push_back(command);
    }
    for (size_t index = 0; index < exact.size(); ++index) {
      const StepPointer step = exact[index];
      add(step, Role::kExact);
      if (aim_.judges(step->call) || aim_.kind == Aim::Kind::kMistake)
        for (const StepPointer& awaited : step->awaited) add(awaited, Role::kExact);
      for (const Reference& event : step->references) {
        const StepPointer maker = event.maker.lock();
        if (aim_.kind == Aim::Kind::kHang && event.is_unfinished && maker &&
            exact.size() < kMostAwaited && std::ranges::count(exact, maker) == 0)
          exact.push_back(maker);
      }
    }
    add_releasers(std::ranges::min(exact, {}, &Step::id)->id);
  }

  // Without the flushes and the completed events, work would wait that did not.
  void add_releasers(uint64_t first_id) {
    std::unordered_set<uint64_t> flushed;
    for (const StepPointer& command : history_.commands | std::views::reverse) {
      const model::Operation& call = command->call;
      if (command->references.empty() || !has(command->references.front())) continue;
      if (call.has(Word::kCompletes) ||
          (aim_.kind == Aim::Kind::kHang && call.has(Word::kCleansUp) && command->id > first_id &&
           flushed.insert(command->references.front().word).second))
        add(command, Role::kExact);
    }
  }

  void add_writers() {
    size_t count = 0;
    if (keeps_uploads(aim_.process()))
      walk_back([&](const StepPointer& /*writer*/) { return ++count != 0; });
    const bool takes_all =
        count != 0 && count <= kMostWritesWithData && history_.forgotten_commands == 0;
    std::unordered_set<uint64_t> stages;
    for (const StepPointer& step : history_.aimed_at) stages.insert(stage_of(*step));
    count = 0;
    walk_back([&](const StepPointer& writer) {
      const bool launches = writer->call.role() == model::Role::kLaunches;
      // Zeros are what a buffer gets anyway.
      if (!launches && !upload_of(writer->call) &&
          std::ranges::none_of(writer->touches, [](const Touch& touch) { return !touch.writes; }) &&
          writer->call.family() == api::Family::kOpencl)
        return true;
      const bool is_taken =
          takes_all || (stages.insert(stage_of(*writer)).second && ++count <= kMostStages);
      is_taken ? add(writer, Role::kPrepares) : void(++slice_.left_out_writes);
      return is_taken;
    });
    if (slice_.left_out_writes != 0) slice_.left_out_writes += history_.forgotten_commands;
  }

  // Offers each command that wrote what a later one reads, the latest first. The inputs of one
  // that is taken are then wanted too.
  void walk_back(const std::function<bool(const StepPointer&)>& take) const {
    std::vector<StepPointer> steps(history_.commands.begin(), history_.commands.end());
    std::ranges::copy(history_.aimed_at, std::back_inserter(steps));
    std::ranges::sort(steps, std::greater(), &Step::id);
    steps.erase(std::ranges::unique(steps).begin(), steps.end());
    std::unordered_set<uint64_t> wanted;
    const auto is_wanted = [&](const Touch& touch) {
      return touch.writes && wanted.contains(touch.memory.storage);
    };
    for (const StepPointer& step : steps) {
      const auto part = parts_.find(step->id);
      const bool is_exact = part != parts_.end() && part->second.role == Role::kExact;
      if (!is_exact && !(std::ranges::any_of(step->touches, is_wanted) && take(step))) continue;
      for (const Touch& touch : step->touches) {
        if (touch.overwrites) wanted.erase(touch.memory.storage);
      }
      for (const Touch& touch : step->touches) {
        if (touch.reads) wanted.insert(touch.memory.storage);
      }
    }
  }

  void add_holdings() {
    std::map<std::tuple<size_t, uint32_t, uint64_t, int>, Part> kinds;
    for (const StepPointer& maker : history_.holdings) {
      const model::Operation& call = maker->call;
      if (parts_.contains(maker->id) || call.effect() != model::Effect::kCreates ||
          call.part_of != 0)
        continue;
      Part& kind =
          kinds
              .try_emplace({call.signature->index, call.size_bytes != 0 ? 0 : call.stack_id,
                            call.size_bytes, call.owner.device},
                           Part{maker, Role::kHolding, 0})
              .first->second;
      if (maker->id > kind.step->id) kind.step = maker;
      ++kind.times;
    }
    std::vector<Part> held;
    for (const auto& [key, kind] : kinds) {
      const model::Operation& call = kind.step->call;
      if (call.size_bytes != 0 || kind.times >= kFewestLeaked ||
          api::is(call.signature->subject_type, Word::kTakesMemory))
        held.push_back(kind);
    }
    std::ranges::sort(held, std::greater(), [](const Part& kind) {
      return std::pair(kind.times >= kFewestLeaked,
                       read::times(kind.step->call.size_bytes, kind.times));
    });
    for (size_t index = 0; index < held.size(); ++index) {
      if (index >= kMostKindsHeld) {
        slice_.left_out_holdings += held[index].times;
        continue;
      }
      add(held[index].step, Role::kHolding);
      parts_[held[index].step->id].times = held[index].times;
    }
  }

  const Aim& aim_;
  const History& history_;
  std::map<uint64_t, Part> parts_;  // By id.
  Slice slice_;
};

}  // namespace

Slice slice_of(const Aim& aim, const History& history) { return Slicer(aim, history).cut(); }

}  // namespace gputrace::repro
