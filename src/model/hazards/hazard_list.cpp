#include "model/hazards/hazard_list.h"

#include <algorithm>

namespace gputrace::model {
namespace {

// This bounds the viewer's memory. Each degree of conflict has its own room, so that none crowds
// out a surer one.
constexpr size_t kMostHazards = 32;

size_t room_for(Hazard::Kind kind, Conflict conflict) {
  return kind == Hazard::Kind::kNeverWritten ? 0 : static_cast<size_t>(conflict);
}

// What lies past a kernel's pointer is not its own, if other launches are given pointers further
// in.
bool is_anothers_part(const Hazard& race) {
  if (race.kind != Hazard::Kind::kRace || race.earlier.is_certain == race.later.is_certain ||
      !race.memory->has_inner_pointers || race.memory->box.start == 0)
    return false;
  const Access& pointer = race.earlier.is_certain ? race.later : race.earlier;
  const Access& certain = race.earlier.is_certain ? race.earlier : race.later;
  return certain.box.start > pointer.box.start;
}

}  // namespace

HazardId id_of(Hazard::Kind kind, const Access& earlier, const Access& later) {
  const read::Call none;
  const read::Call& first = earlier.command ? earlier.command->call : none;
  return {static_cast<uint64_t>(kind),
          first.thread,
          first.number,
          static_cast<uint16_t>(earlier.argument),
          later.command->call.thread,
          later.command->call.number,
          static_cast<uint16_t>(later.argument),
          earlier.node ? earlier.node->call.number : 0,
          later.node ? later.node->call.number : 0};
}

HazardList::HazardList(const read::Process& process)
    : is_fixed_(process.fact("shared")["lists_hazards"] || process.trimmed_calls() != 0) {
  for (const read::Value& fact : process.facts(kTopic)) {
    HazardId id{};
    for (size_t index = 0; index < id.size(); ++index) id[index] = fact["id"].item(index).number();
    fixed_.emplace(id, fact);
    named_.insert({{id[1], id[2]}, {id[4], id[5]}});
  }
}

HazardList::Key HazardList::key_of(Hazard::Kind kind, Conflict conflict, const Access& earlier,
                                   const Access& later) {
  const auto site_of = [](const Access& access) {
    if (!access.command) return Site{};
    const Command& doer = access.doer();
    return Site{doer.call.signature->index, doer.call.stack_id, doer.kernel.data()};
  };
  const auto [first, second] = std::minmax({site_of(earlier), site_of(later)});
  return {kind, first, second, conflict};
}

bool HazardList::is_new(Hazard::Kind kind, Conflict conflict, const Access& earlier,
                        const Access& later) {
  if (!may_have(kind, earlier, later)) return false;
  if (const auto known = hazards_.find(key_of(kind, conflict, earlier, later));
      known != hazards_.end()) {
    // One command may meet the same call sites in several buffers.
    Hazard& hazard = known->second;
    if (!hazard.later.command->call.is(later.command->call)) ++hazard.count;
    // Of those, the one that nothing had touched before is the likeliest to be an output.
    return hazard.count == 1 && earlier.is_first && !hazard.earlier.is_first;
  }
  const size_t room = room_for(kind, conflict);
  was_full_ = was_full_ ||
              (room > static_cast<size_t>(Conflict::kPossible) && counts_.at(room) >= kMostHazards);
  return counts_.at(room) < kMostHazards;
}

void HazardList::add(Hazard hazard) {
  size_t& count = counts_.at(room_for(hazard.kind, hazard.conflict));
  const Key key = key_of(hazard.kind, hazard.conflict, hazard.earlier, hazard.later);
  if (hazards_.insert_or_assign(key, std::move(hazard)).second) ++count;
}

void HazardList::clear() {
  hazards_.clear();
  counts_ = {};
}

std::vector<std::shared_ptr<const Hazard>> HazardList::take() {
  std::map<Key, Hazard*> surest;
  for (auto& [key, hazard] : hazards_) {
    if (hazard.conflict == Conflict::kLikelyIfWhole)
      hazard.conflict = hazard.memory->is_in_parts ? Conflict::kPossible : Conflict::kLikely;
    if (hazard.conflict == Conflict::kLikely && is_anothers_part(hazard))
      hazard.conflict = Conflict::kPossible;
    hazard.memory.reset();
    if (const auto fixed = fixed_.find(id_of(hazard.kind, hazard.earlier, hazard.later));
        fixed != fixed_.end()) {
      hazard.conflict = static_cast<Conflict>(
          std::min(fixed->second["conflict"].number(), static_cast<uint64_t>(Conflict::kCertain)));
      hazard.count = fixed->second["count"].number();
      for (const auto& [access, name] :
           {std::pair(&hazard.earlier, "earlier_use"), {&hazard.later, "later_use"}})
        access->use = static_cast<Access::Use>(
            std::min(fixed->second[name].number(), static_cast<uint64_t>(Access::Use::kFrees)));
      hazard.is_usually_waited_for = fixed->second["usually_waited_for"].number() != 0;
    }
    Hazard*& best = surest[key_of(hazard.kind, Conflict::kNone, hazard.earlier, hazard.later)];
    if (best == nullptr || best->conflict < hazard.conflict) best = &hazard;
  }
  std::vector<std::shared_ptr<const Hazard>> all;
  all.reserve(surest.size());
  for (const auto& [key, hazard] : surest)
    all.push_back(std::make_shared<Hazard>(std::move(*hazard)));
  std::ranges::sort(all, {}, [](const auto& each) {
    return std::tuple(-static_cast<int>(each->conflict), each->later.command->call.start_ns,
                      id_of(each->kind, each->earlier, each->later));
  });
  clear();
  return all;
}

}  // namespace gputrace::model
