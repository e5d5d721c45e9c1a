// One rank's calls, read for its steps and for what it was doing at the end.
#include <algorithm>
#include <ranges>

#include "families/cuda/state.h"
#include "families/nccl/gpu_progress.h"
#include "model/polling.h"
#include "read/call_stream.h"

namespace gputrace::nccl {
namespace {

using model::Operation;
using model::Role;
using read::Call;
using read::Value;

// Enough finished steps to show a rank's habits, and more unfinished ones than a GPU would queue.
constexpr size_t kMostFinished = 512;
constexpr size_t kMostSteps = 2048;
// A rank that goes on this long after aborting a communicator had not given up.
constexpr uint64_t kMostStepsAfterAbort = 256;

bool is_step(const Call& call) {
  return call.has(Word::kCollective) || call.has(Word::kSends) || call.has(Word::kReceives);
}

// Which member a handle stood for at a given time.
class Handles {
 public:
  explicit Handles(Rank& rank) {
    for (const Value& fact : rank.process->facts("communicator")) {
      const auto member =
          std::ranges::lower_bound(rank.members, fact["number"].number(), {}, &Member::number);
      if (fact["handle"] && member != rank.members.end() &&
          member->number == fact["number"].number() && member->communicator != nullptr)
        members_[{fact["handle"].number(), rank.process->time_ns(fact["ticks"].number())}] =
            &*member;
    }
  }

  [[nodiscard]] Member* of(const Call& call) const {
    const uint64_t handle = call["comm"].number();
    const auto later = members_.upper_bound({handle, call.start_ns});
    return later == members_.begin() || std::prev(later)->first.first != handle
               ? nullptr
               : std::prev(later)->second;
  }

 private:
  std::map<std::pair<uint64_t, uint64_t>, Member*> members_;
};

// Its sequence is zero if the call never returned.
std::optional<Step> step_of(const Call& call, const Handles& handles) {
  Step step;
  step.call = call;
  step.member = handles.of(call);
  step.sequence = call.notes()["sequence"].number();
  step.group = call.notes()["group"].number();
  if (step.member == nullptr || (step.sequence == 0 && call.state != Call::State::kNeverReturned))
    return std::nullopt;
  if (call.has(Word::kCollective)) return step;
  const int64_t own = step.member->index;
  const int64_t peer = call["peer"].signed_number();
  if (own < 0 || peer < 0) return std::nullopt;
  step.channel = step.receives() ? Channel{peer, own} : Channel{own, peer};
  return step;
}

void compare_with_others(const Step& step) {
  Communicator& communicator = *step.member->communicator;
  uint32_t& known = communicator.shapes[{step.channel, step.sequence / Communicator::kBlock}].at(
      step.sequence % Communicator::kBlock);
  const uint32_t shape = shape_of(step.call, false);
  if (known == 0) known = shape;
  std::optional<Difference>& first = communicator.difference;
  // The numbers of two channels say nothing of which came first.
  if (known != shape && (!first || std::pair(step.channel, step.sequence) <
                                       std::pair(first->channel, first->sequence)))
    first = {step.channel, step.sequence};
}

class Reader {
 public:
  explicit Reader(Rank& rank) : rank_(rank), model_(*rank.process), handles_(rank) {
    for (Member& member : rank.members) makings_.emplace(member.making_id, &member);
    if (std::ranges::count(rank.process->signatures(), "ncclCommAbort", &read::Signature::name) ==
        0)
      return;
    read::for_each_call(std::array{rank.process}, read::Order::kEntry, [&](const Call& call) {
      if (call.is_any({"ncclCommAbort"})) aborts_ns_.insert(call.start_ns);
    });
  }

  void take(Call recorded) {
    // An abort lets a wait return as if its work had finished.
    const auto abort = aborts_ns_.upper_bound(recorded.start_ns);
    if (abort != aborts_ns_.end() && *abort < recorded.end_ns)
      recorded.state = Call::State::kNeverReturned;
    const Operation& call = model_.lower(recorded);
    const bool is_ours = call.depth == 0 && call.signature->api == "nccl";
    if (is_ours && gives_up(call)) take_stock(call);
    model_.apply(call);
    if (call.depth != 0) return;
    if (is_ours) follow_communicators(call, recorded.failed());
    if (rank_.gave_up && is_step(call) && ++steps_since_abort_ > kMostStepsAfterAbort) go_on();
    if (rank_.gave_up) return;
    follow_thread(call);
    progress_.apply(call, model_.order());
    if (call.role() == Role::kLaunches && !call.failed()) add_step(call);
  }

  void finish() {
    if (!rank_.gave_up) take_stock(std::nullopt);
    const auto ended = threads_.find(rank_.ending.thread);
    rank_.ended_on_watchdog =
        ended != threads_.end() && !ended->second.works && ended->second.has_polled;
    for (const auto& [thread, call] : group_ends_) rank_.evidence.push_back(call);
    for (const auto& [channel, call] : latest_in_channel_) rank_.evidence.push_back(call);
  }

 private:
  struct Thread {
    model::Polling polling;
    std::optional<Call> last;
    bool may_block = false;  // That call could have been held up by the GPU, or by another rank.
    bool works = false;
    bool has_polled = false;
    uint64_t open_group = 0;
  };

  [[nodiscard]] bool gives_up(const Operation& call) const {
    return !rank_.gave_up &&
           (call.is_any({"ncclCommAbort"}) ||
            (call.has(Word::kReports) && call.failed() && !call.found_unfinished));
  }

  void go_on() {
    rank_.gave_up.reset();
    rank_.wait.reset();
    rank_.is_watched = false;
    steps_since_abort_ = 0;
    for (Step& step : rank_.steps) step.is_finished = true;
  }

  void follow_communicators(const Operation& call, bool is_in_background) {
    const auto [first, last] = makings_.equal_range({call.thread, call.number});
    for (Member* member : std::ranges::subrange(first, last) | std::views::values) {
      if (rank_.gave_up) go_on();
      member->making = call;
      member->device = call.owner.device;
      being_made_.push_back(member);
    }
    const bool is_group_end = call.is_any({"ncclGroupEnd"});
    if (call.is_any({"ncclGroupStart"})) ++group_depths_[call.thread];
    if (is_group_end && group_depths_[call.thread] != 0) --group_depths_[call.thread];
    // Inside a group, or in the background, the call returns before the others have come.
    const bool has_waited = !is_in_background && call.succeeded() &&
                            (first != last || is_group_end) && group_depths_[call.thread] == 0;
    const Member* used = call.succeeded() && (is_step(call) || call.has(Word::kReports))
                             ? handles_.of(call)
                             : nullptr;
    std::erase_if(being_made_, [&](Member* member) {
      if (is_group_end && call.failed() && member->making->thread == call.thread)
        member->making->status = call.status;
      member->is_made = member == used ||
                        (has_waited && member->making->thread == call.thread &&
                         !member->making->failed() && (is_group_end || member->making->is(call)));
      return member->is_made;
    });
  }

  void follow_thread(const Operation& call) {
    if (call.is_sample) return;
    Thread& thread = threads_[call.thread];
    thread.polling.apply(call);
    thread.last = call;
    thread.may_block = call.signature->is_work() || call.signature->is_ordered ||
                       call.has(Word::kMayDrain) || call.signature->api == "nccl";
    thread.has_polled = thread.has_polled || call.has(Word::kPolls) || call.has(Word::kReports);
    thread.works = thread.works || call.signature->is_work() || call.role() == Role::kWaits ||
                   call.effect() == model::Effect::kCreates;
    if (call.signature->is_work()) rank_.device = call.owner.device;
    rank_.uses_graphs = rank_.uses_graphs || call.has(Word::kReplays);
    if (thread.works && call.role() != Role::kAsks) rank_.last_call = call;
    if (call.is_any({"ncclGroupEnd"}) && (call.notes()["group"] || !call.succeeded())) {
      thread.open_group = 0;
      group_ends_[call.thread] = call;
    }
  }

  void add_step(const Operation& call) {
    std::optional<Step> step;
    if (is_step(call)) step = step_of(call, handles_);
    if (!is_step(call) && cuda::is_collective(call) && rank_.members.empty()) {
      step.emplace().call = call;
      step->kernel = call.kernel;
    }
    if (!step) return;
    if (step->member != nullptr) count(*step);
    step->serial = ++step_count_;
    step->stream = call.queue ? call.queue->handle : 0;
    if (!call.is_sample) {
      step->place = model_.order().own_place();
      if (step->group != 0) threads_[call.thread].open_group = step->group;
    }
    // It went into a graph, and whether that ran is not followed.
    step->is_finished = !step->place && !call.is_sample && !model_.order().captures().empty();
    if (!rank_.steps.empty())
      rank_.longest_gap_ns =
          std::max(rank_.longest_gap_ns,
                   call.start_ns - std::min(call.start_ns, rank_.steps.back().call.start_ns));
    if (!step->is_finished) find_predecessors(*step);
    rank_.steps.push_back(std::move(*step));
    while (rank_.steps.size() > kMostSteps ||
           (rank_.steps.size() > kMostFinished && has_finished(rank_.steps.front())))
      rank_.steps.pop_front();
  }

  void count(Step& step) {
    const std::pair key(step.channel, step.receives());
    uint64_t& issued = step.member->issued[key];
    if (step.sequence == 0) step.sequence = issued + 1;
    issued = std::max(issued, step.sequence);
    latest_in_channel_[{step.member, key}] = step.call;
    compare_with_others(step);
  }

  // NCCL also runs a communicator's operations one after another, whatever their streams.
  void find_predecessors(Step& step) {
    const model::Order& order = model_.order();
    const auto follow = [&](uint64_t& latest) {
      if (const uint64_t earlier = std::exchange(latest, step.serial))
        step.after.push_back(earlier);
    };
    follow(latest_on_stream_[step.stream]);
    if (step.member != nullptr) follow(latest_of_member_[step.member]);
    if (!step.place) return;
    for (auto lane = lanes_.begin(); lane != lanes_.end();) {
      std::deque<Queued>& queued = lane->second;
      while (!queued.empty() && (queued.size() > kMostSteps || order.is_finished(queued[0].place)))
        queued.pop_front();
      const auto beyond = std::ranges::partition_point(
          queued, [&](const Queued& each) { return order.comes_after(each.place); });
      if (beyond != queued.begin() && lane->first != step.place.lane)
        step.after.push_back(std::prev(beyond)->serial);
      lane = queued.empty() ? lanes_.erase(lane) : std::next(lane);
    }
    lanes_[step.place.lane].push_back({step.place, step.serial});
  }

  [[nodiscard]] bool has_finished(const Step& step) const {
    return step.is_finished || (step.place && model_.order().is_finished(step.place));
  }

  void take_stock(const std::optional<Call>& abort) {
    rank_.gave_up = abort;
    rank_.until_ns =
        abort ? abort->start_ns : std::max(rank_.ending.time_ns, rank_.process->last_record_ns());
    if (abort) rank_.evidence.push_back(*abort);
    // A step that was only kept as a copy has no place, but is over if a later one in its stream
    // is.
    std::set<uint64_t> finished_streams;
    for (Step& step : rank_.steps | std::views::reverse) {
      if (step.place && has_finished(step)) finished_streams.insert(step.stream);
      step.is_finished =
          has_finished(step) || (!step.place && finished_streams.contains(step.stream));
    }
    for (const auto& [number, thread] : threads_) take_stock_of(number, thread);
    if (rank_.wait) rank_.evidence.push_back(*rank_.wait);
    if (rank_.wait) progress_.find_place(rank_, model_.order());
  }

  void take_stock_of(uint32_t number, const Thread& thread) {
    const bool died_here =
        !rank_.gave_up && rank_.ending.thread == number && rank_.ending.is_own_doing();
    const bool is_inside =
        thread.last && thread.may_block && !died_here &&
        (thread.last->state == Call::State::kNeverReturned || thread.last->end_ns > rank_.until_ns);
    if (is_inside) rank_.wait = thread.last;
    if (thread.polling.is_waiting() && !thread.works) rank_.is_watched = true;
    if (thread.polling.is_waiting() && thread.works && !rank_.wait)
      rank_.wait = thread.polling.poll();
    // What is in a group that was never closed has not been issued.
    while (thread.open_group != 0 && !rank_.steps.empty() &&
           rank_.steps.back().group == thread.open_group) {
      const Step& step = rank_.steps.back();
      step.member->issued[{step.channel, step.receives()}] = step.sequence - 1;
      rank_.steps.pop_back();
    }
  }

  struct Queued {
    model::Place place;
    uint64_t serial;
  };

  Rank& rank_;
  model::Model model_;
  Handles handles_;
  GpuProgress progress_;
  std::multimap<std::pair<uint64_t, uint64_t>, Member*> makings_;
  std::vector<Member*> being_made_;
  std::set<uint64_t> aborts_ns_;
  std::map<uint32_t, Thread> threads_;
  std::map<uint32_t, uint64_t> group_depths_;
  std::map<uint32_t, Call> group_ends_;
  std::map<uint64_t, std::deque<Queued>> lanes_;
  std::map<uint64_t, uint64_t> latest_on_stream_;
  std::map<const Member*, uint64_t> latest_of_member_;
  std::map<std::pair<const Member*, std::pair<Channel, bool>>, Call> latest_in_channel_;
  uint64_t step_count_ = 0;
  uint64_t steps_since_abort_ = 0;
};

}  // namespace

uint64_t count_of(const Call& step) {
  return step["count"].number() | step["sendcount"].number() | step["recvcount"].number();
}

uint64_t bytes_of(const Call& step) {
  constexpr std::array<uint64_t, 12> kElementBytes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  const uint64_t type = step["datatype"].number();
  return read::times(count_of(step), type < kElementBytes.size() ? kElementBytes.at(type) : 1);
}

uint32_t shape_of(const Call& step, bool is_strict) {
  constexpr uint64_t kBuiltInOperators = 5;
  const bool reduces = static_cast<bool>(step["op"]);
  // ncclBcast is ncclBroadcast in place.
  const std::string_view kind = !step.has(Word::kCollective) ? "transfer"
                                : step.is_any({"ncclBcast"}) ? "ncclBroadcast"
                                                             : std::string_view(step.name());
  uint64_t hash = std::hash<std::string_view>()(kind);
  // A rank's own operator has a number that means nothing to another.
  for (const uint64_t part :
       {bytes_of(step), reduces || is_strict ? step["datatype"].number() : 0, step["root"].number(),
        std::min(step["op"].number(), kBuiltInOperators)})
    hash = mix(hash, part);
  return static_cast<uint32_t>(hash >> 32U) | 1U;
}

void read_history(Rank& rank) {
  Reader reader(rank);
  read::for_each_call(std::array{rank.process}, read::Order::kEntry,
                      [&](const Call& call) { reader.take(call); });
  reader.finish();
}

std::vector<Step> steps_that_differ(const Communicator& communicator) {
  const Difference& at = communicator.difference.value();
  std::vector<Step> found;
  for (Member* member : communicator.members) {
    if (at.channel.is_transfer() && member->index != at.channel.from &&
        member->index != at.channel.to)
      continue;
    const auto fits = [&](const Step& step) {
      return step.member == member && step.channel == at.channel && step.sequence == at.sequence;
    };
    const size_t others = found.size();
    std::ranges::copy_if(member->rank->steps, std::back_inserter(found), fits);
    const auto issued = member->issued.lower_bound({at.channel, false});
    if (found.size() != others || issued == member->issued.end() || issued->second < at.sequence)
      continue;
    const Handles handles(*member->rank);
    read::for_each_call(std::array{member->rank->process}, read::Order::kEntry,
                        [&](const Call& call) {
                          const auto step = is_step(call) ? step_of(call, handles) : std::nullopt;
                          if (step && fits(*step)) found.push_back(*step);
                        });
  }
  return found;
}

}  // namespace gputrace::nccl
