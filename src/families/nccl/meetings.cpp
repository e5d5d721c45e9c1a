#include "families/nccl/meetings.h"

#include <algorithm>
#include <set>

namespace gputrace::nccl {
namespace {

struct Gathering;

// A group, or a step by itself.
struct Unit {
  Rank* rank = nullptr;
  std::vector<std::pair<Step*, Gathering*>> steps;
  std::vector<Unit*> followers;
  size_t leader_count = 0;  // These two count down.
  size_t open_count = 0;
};

// One operation, as each member has it.
struct Gathering {
  std::vector<std::pair<Step*, Unit*>> arrivals;
  std::vector<const Member*> absent;  // They never issued it.
  size_t awaited_count = 0;
  bool members_differ = false;
  bool is_over = false;
};

class Simulation {
 public:
  explicit Simulation(Job& job) {
    for (Rank& rank : job.ranks) add_units(rank);
    for (auto& [key, gathering] : gatherings_) count_members(key, gathering);
    // Whatever one rank saw finish, the others had started.
    for (Rank& rank : job.ranks) {
      for (const Step& step : rank.steps) {
        const auto found =
            step.member == nullptr || !step.is_finished || !step.place || !needs_everyone(step)
                ? gatherings_.end()
                : gatherings_.find(key_of(step));
        if (found != gatherings_.end()) found->second.absent.clear();
      }
    }
    for (Unit& unit : units_) {
      if (unit.leader_count == 0) ready_.push_back(&unit);
    }
    while (!ready_.empty()) {
      Unit* unit = ready_.back();
      ready_.pop_back();
      start(*unit);
    }
  }

  std::vector<Meeting> meetings() {
    std::vector<Meeting> found;
    for (const auto& [key, gathering] : gatherings_) {
      if (gathering.is_over) continue;
      Meeting meeting;
      meeting.communicator = std::get<0>(key);
      for (const auto& [step, unit] : gathering.arrivals) {
        step->is_stuck = true;
        if (unit->leader_count != 0) {
          meeting.missing.push_back({unit->rank, step});
          continue;
        }
        if (meeting.step == nullptr) meeting.step = step;
        meeting.waiting.push_back(unit->rank);
      }
      for (const Member* member : gathering.absent) meeting.missing.push_back({member->rank});
      if (meeting.step != nullptr) found.push_back(std::move(meeting));
    }
    std::ranges::stable_sort(found, {}, [](const Meeting& each) {
      return std::pair(each.waiting.front()->number, each.step->serial);
    });
    return found;
  }

 private:
  using Key = std::tuple<Communicator*, Channel, uint64_t>;

  static Key key_of(const Step& step) {
    return {step.member->communicator, step.channel, step.sequence};
  }
  // A root, or a sender, may be done before the others have come.
  static bool needs_everyone(const Step& step) {
    return !step.channel.is_transfer() && !step.call["root"];
  }

  void add_units(Rank& rank) {
    std::map<uint64_t, Unit*> by_serial;
    std::map<uint64_t, Unit*> by_group;
    for (Step& step : rank.steps) {
      if (step.is_finished || step.member == nullptr) continue;
      Unit*& unit = by_group[step.group];
      if (unit == nullptr || step.group == 0) unit = &units_.emplace_back();
      unit->rank = &rank;
      by_serial[step.serial] = unit;
      Gathering& gathering = gatherings_[key_of(step)];
      gathering.arrivals.emplace_back(&step, unit);
      ++gathering.awaited_count;
      unit->steps.emplace_back(&step, &gathering);
      ++unit->open_count;
      for (const uint64_t serial : step.after) {
        const auto leader = by_serial.find(serial);
        if (leader == by_serial.end() || leader->second == unit) continue;
        leader->second->followers.push_back(unit);
        ++unit->leader_count;
      }
    }
  }

  // A member that is not seen is taken to have come.
  static void count_members(const Key& key, Gathering& gathering) {
    const auto& [communicator, channel, sequence] = key;
    const std::optional<Difference>& difference = communicator->difference;
    gathering.members_differ =
        difference && difference->channel == channel && difference->sequence == sequence;
    const auto expect = [&](const Member* member, bool receives) {
      const auto issued = member->issued.find({channel, receives});
      if (issued == member->issued.end() || issued->second < sequence)
        gathering.absent.push_back(member);
    };
    if (!channel.is_transfer()) {
      for (const Member* member : communicator->members) expect(member, false);
      return;
    }
    for (const auto& [index, receives] : {std::pair(channel.from, false), {channel.to, true}}) {
      if (const auto end = communicator->by_index.find(index); end != communicator->by_index.end())
        expect(end->second, receives);
    }
  }

  void start(const Unit& unit) {
    for (const auto& [step, gathering] : unit.steps) {
      if (--gathering->awaited_count != 0 || !gathering->absent.empty() ||
          gathering->members_differ)
        continue;
      gathering->is_over = true;
      for (const auto& [other, its_unit] : gathering->arrivals) {
        if (--its_unit->open_count != 0) continue;
        for (Unit* follower : its_unit->followers) {
          if (--follower->leader_count == 0) ready_.push_back(follower);
        }
      }
    }
  }

  std::deque<Unit> units_;
  std::map<Key, Gathering> gatherings_;
  std::vector<Unit*> ready_;
};

// Which process was to have a place that nobody took is only known if places go by rank.
void find_absent(Job& job, const Member& making, Meeting& meeting) {
  if (making.parent != nullptr) {
    for (const Member* member : making.parent->communicator->members) {
      if (member->split_count < making.split) meeting.missing.push_back({member->rank});
    }
    return;
  }
  const Communicator& communicator = *making.communicator;
  if (communicator.size != job.ranks.size() + job.unseen_ranks.size() ||
      std::ranges::any_of(communicator.members, [](const Member* member) {
        return !std::cmp_equal(member->index, member->rank->number);
      }))
    return;
  for (Rank& rank : job.ranks) {
    if (!communicator.by_index.contains(static_cast<int64_t>(rank.number)))
      meeting.missing.push_back({&rank});
  }
}

void add_makings(Job& job, std::vector<Meeting>& meetings) {
  std::map<std::pair<const Communicator*, uint64_t>, size_t> indices;
  for (Rank& rank : job.ranks) {
    const Member* making = rank.making();
    const Member* in = making == nullptr || making->parent == nullptr ? making : making->parent;
    if (in == nullptr || in->communicator == nullptr) continue;
    const auto [entry, is_new] =
        indices.try_emplace({in->communicator, making->split}, meetings.size());
    if (is_new) {
      Meeting& meeting = meetings.emplace_back();
      meeting.communicator = in->communicator;
      meeting.making = making;
      find_absent(job, *making, meeting);
    }
    meetings[entry->second].waiting.push_back(&rank);
  }
}

}  // namespace

std::vector<Meeting> find_meetings(Job& job) {
  std::vector<Meeting> meetings = Simulation(job).meetings();
  add_makings(job, meetings);
  return meetings;
}

Cycle find_cycle(std::span<const Meeting> meetings, const Rank* through) {
  std::map<const Rank*, std::vector<const Meeting*>> waits_at;
  for (const Meeting& meeting : meetings) {
    for (const Rank* rank : meeting.waiting) waits_at[rank].push_back(&meeting);
  }
  // For each rank that is reached: the meeting that misses it, and the rank that waits there.
  std::map<const Rank*, std::pair<Cycle::value_type, const Rank*>> reached;
  std::set<const Meeting*> visited;
  for (std::deque<const Rank*> next = {through}; !next.empty(); next.pop_front()) {
    for (const Meeting* meeting : waits_at[next.front()]) {
      if (!visited.insert(meeting).second) continue;
      for (const Meeting::Missing& missing : meeting->missing) {
        if (reached.try_emplace(missing.rank, std::pair(meeting, missing), next.front()).second)
          next.push_back(missing.rank);
      }
    }
  }
  Cycle cycle;
  for (auto step = reached.find(through); step != reached.end();
       step = step->second.second == through ? reached.end() : reached.find(step->second.second))
    cycle.insert(cycle.begin(), step->second.first);
  return cycle;
}

}  // namespace gputrace::nccl
