// Which processes are ranks, and which of their communicators are one and the same.
#include "families/nccl/job.h"

#include <algorithm>

namespace gputrace::nccl {
namespace {

using read::Ending;
using read::Process;
using read::Value;

// A damaged trace can claim any number.
constexpr uint64_t kMostRanks = uint64_t{1} << 20U;

bool has_communicators(const Process& process) { return !process.facts("communicator").empty(); }

bool does_work(const Process& process) {
  return std::ranges::any_of(process.signatures(), &read::Signature::is_work);
}

// A rank's children, and the wrappers above it, have its number in their environment too.
std::vector<const Ending*> endings_of_ranks(std::span<const Ending> endings) {
  std::vector<const Ending*> chosen;
  std::map<uint64_t, const Ending*> by_number;
  const auto weight = [](const Ending* ending) {
    const Process& process = *ending->process;
    return std::tuple(has_communicators(process), !process.fact("process")["forked_from"],
                      process.call_count());
  };
  for (const Ending& ending : endings) {
    if (has_communicators(*ending.process)) chosen.push_back(&ending);
    const std::optional<uint64_t> number = ending.process->rank();
    if (!number || ending.replaced_by_exec) continue;
    const Ending*& best = by_number[*number];
    if (best == nullptr || weight(&ending) > weight(best)) best = &ending;
  }
  for (const auto& [number, ending] : by_number) {
    if (!has_communicators(*ending->process)) chosen.push_back(ending);
  }
  std::ranges::stable_sort(chosen, {}, [](const Ending* each) { return each->process->rank(); });
  return chosen;
}

class Matcher {
 public:
  explicit Matcher(Job& job) : job_(job) {}

  void add(Rank& rank) {
    std::map<uint64_t, Member*> by_number;
    std::map<std::pair<std::string_view, int64_t>, uint64_t> uses;
    for (const Value& fact : rank.process->facts("communicator")) {
      Member*& member = by_number[fact["number"].number()];
      if (member == nullptr && !fact["made_by"]) continue;
      if (member == nullptr) member = &rank.members.emplace_back();
      if (fact["rank"]) {
        member->index = static_cast<int32_t>(fact["rank"].number());
        member->size = std::min(fact["size"].number(), kMostRanks);
      }
      if (!fact["made_by"]) continue;
      member->rank = &rank;
      member->number = fact["number"].number();
      member->making_id = {fact["made_on"].number(), fact["made_by"].number()};
      if (const Value digest = fact["digest"]) {
        // With NCCL_COMM_ID, every communicator has the same id.
        join(*member, by_id_[{digest.text(), uses[{digest.text(), member->index}]++}]);
      } else if (!fact["parent"]) {
        join(*member, made_at_once_[{&rank, member->making_id}]);
      } else {
        split(*member, by_number[fact["parent"].number()], fact["color"]);
      }
    }
    for (Member& member : rank.members) {
      if (member.communicator == nullptr) continue;
      member.communicator->size = std::max(member.communicator->size, member.size);
      if (member.index >= 0) member.communicator->by_index.emplace(member.index, &member);
    }
  }

 private:
  void join(Member& member, Communicator*& communicator) {
    if (communicator == nullptr) communicator = &job_.communicators.emplace_back();
    communicator->members.push_back(&member);
    member.communicator = communicator;
  }

  // With no color, it was made by leaving some ranks out, and those never knew.
  void split(Member& member, Member* parent, const Value& color) {
    if (parent == nullptr || parent->communicator == nullptr) return;
    uint64_t& count = color ? parent->split_count : shrink_counts_[parent];
    ++count;
    if (color) {
      member.parent = parent;
      member.split = count;
    }
    if (color.signed_number() >= 0)
      join(member, by_parent_[{parent->communicator, count, color ? color.signed_number() : -1}]);
  }

  Job& job_;
  std::map<std::pair<std::string_view, uint64_t>, Communicator*> by_id_;
  std::map<std::pair<const Rank*, std::pair<uint64_t, uint64_t>>, Communicator*> made_at_once_;
  std::map<std::tuple<const Communicator*, uint64_t, int64_t>, Communicator*> by_parent_;
  std::map<const Member*, uint64_t> shrink_counts_;
};

std::vector<const Process*> launchers_of(const Job& job, std::span<const Ending> endings) {
  std::multimap<std::pair<std::string_view, uint64_t>, const Process*> idle;
  for (const Ending& ending : endings) {
    const Process* process = ending.process;
    if (!does_work(*process) && !has_communicators(*process))
      idle.emplace(std::pair(process->host(), process->pid()), process);
  }
  std::vector<const Process*> found;
  const auto take_parent_of = [&](const Process* child) {
    const auto [first, last] =
        idle.equal_range({child->host(), child->fact("process")["parent"].number()});
    for (auto parent = first; parent != last; ++parent) found.push_back(parent->second);
    idle.erase(first, last);
  };
  for (const Rank& rank : job.ranks) idle.erase({rank.process->host(), rank.process->pid()});
  for (const Rank& rank : job.ranks) take_parent_of(rank.process);
  for (size_t next = 0; next != found.size();) take_parent_of(found[next++]);
  return found;
}

std::vector<uint64_t> unseen_ranks_of(Job& job) {
  uint64_t size = 0;
  for (const Rank& rank : job.ranks) {
    const Value given = rank.process->fact("process");
    size = std::max(size, given["world_size"].number());
    // Without a launcher's numbers, a rank has its number from its largest communicator.
    for (const Member& member : rank.members) {
      if (!given["rank"] && rank.process->rank()) size = std::max(size, member.size);
    }
  }
  std::vector<uint64_t> unseen;
  for (uint64_t number = 0; number < std::min(size, kMostRanks); ++number) {
    if (job.rank_numbered(number) == nullptr) unseen.push_back(number);
  }
  return unseen;
}

}  // namespace

const Member* Rank::making() const {
  const auto found = std::ranges::find_if(members, [](const Member& member) {
    return !member.is_made && member.making && !member.making->failed();
  });
  return found == members.end() ? nullptr : &*found;
}

const Step* Rank::first_stuck() const {
  const auto found = std::ranges::find_if(steps, &Step::is_stuck);
  return found == steps.end() ? nullptr : &*found;
}

const Step* Rank::first_unfinished() const {
  const auto found = std::ranges::find(steps, false, &Step::is_finished);
  return found == steps.end() ? nullptr : &*found;
}

uint64_t Rank::waited_ns() const {
  uint64_t since_ns = wait ? wait->start_ns : until_ns;
  // A poll's first calls may have been overwritten, and a rank may wait in host code.
  if (!steps.empty() && (first_stuck() != nullptr || (wait && first_unfinished() != nullptr)))
    since_ns = std::min(since_ns, steps.back().call.start_ns);
  return until_ns - std::min(until_ns, since_ns);
}

Job::Job(std::span<const Ending> endings) {
  for (const Ending* ending : endings_of_ranks(endings)) {
    Rank& rank = ranks.emplace_back();
    rank.number = ending->process->rank().value_or(0);
    rank.process = ending->process;
    rank.ending = *ending;
  }
  Matcher matcher(*this);
  for (Rank& rank : ranks) matcher.add(rank);
  unseen_ranks = unseen_ranks_of(*this);
  const bool has_company =
      std::ranges::any_of(communicators, [](const Communicator& each) { return each.size > 1; });
  const bool is_numbered =
      std::ranges::all_of(ranks, [](const Rank& each) { return each.process->rank().has_value(); });
  if (!has_company && (!is_numbered || ranks.size() + unseen_ranks.size() < 2)) {
    communicators.clear();
    ranks.clear();
  }
  launchers = launchers_of(*this, endings);
  for (Rank& rank : ranks) read_history(rank);
  for (Communicator& communicator : communicators) communicator.shapes.clear();
}

Rank* Job::rank_numbered(uint64_t number) {
  const auto found = std::ranges::lower_bound(ranks, number, {}, &Rank::number);
  return found != ranks.end() && found->number == number ? &*found : nullptr;
}

}  // namespace gputrace::nccl
