#include "families/nccl/words.h"

#include <algorithm>

#include "diagnose/ending_words.h"
#include "diagnose/python_threads.h"
#include "diagnose/rule.h"
#include "families/nccl/fates.h"
#include "symbols/kernel_names.h"

namespace gputrace::nccl {
namespace {

using Kind = read::Ending::Kind;

std::vector<uint64_t> in_order(std::vector<uint64_t> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

std::string describe_peer(const Communicator& communicator, int64_t index) {
  const auto peer = communicator.by_index.find(index);
  return peer == communicator.by_index.end() ? fmt::format("the communicator's rank {}", index)
                                             : fmt::format("rank {}", number_of(*peer->second));
}

std::string at(const read::Call& call, symbols::Symbolizer& symbols) {
  const std::string location = symbols.location(call);
  return location.empty() ? "" : " at " + location;
}

std::string describe_activity(const Rank& rank, symbols::Symbolizer& symbols) {
  if (rank.wait) {
    const bool polls = rank.wait->has(Word::kPolls) || rank.wait->has(Word::kReports);
    const Step* step = rank.first_stuck();
    return fmt::format("{} {}{}", polls ? "polling" : "inside",
                       diagnose::describe(*rank.wait, symbols),
                       step == nullptr || step->call.is(*rank.wait)
                           ? ""
                           : ", behind " + step->call.name() + at(step->call, symbols));
  }
  const std::string place = diagnose::describe_place(*rank.process, last_frames(rank, symbols));
  if (!place.empty())
    return (waits_on_host(rank, symbols) ? "in a collective on the host at " : "in host code at ") +
           place;
  return rank.last_call ? "in host code, after " + diagnose::describe(*rank.last_call, symbols)
                        : "outside any GPU call";
}

}  // namespace

std::vector<uint64_t> numbers_of(std::span<Rank* const> ranks) {
  std::vector<uint64_t> numbers;
  for (const Rank* rank : ranks) numbers.push_back(rank->number);
  return in_order(std::move(numbers));
}

std::string name_of(std::span<Rank* const> ranks) { return numbered("rank", numbers_of(ranks)); }

uint64_t number_of(const Member& member) {
  return member.rank->process->rank().value_or(
      static_cast<uint64_t>(std::max<int64_t>(member.index, 0)));
}

std::string describe_operation(const Step& step) {
  const read::Call& call = step.call;
  if (step.member == nullptr) return symbols::short_kernel_name(model::kernel_name(step.kernel));
  std::string text = fmt::format("{} of {} {}", call.name(), grouped(count_of(call)),
                                 model::name_in(call, "datatype"));
  const Communicator& communicator = *step.member->communicator;
  if (call["op"]) text += " by " + model::name_in(call, "op");
  if (call["root"]) text += fmt::format(" with root {}", call["root"].signed_number());
  if (call["peer"])
    text += (step.receives() ? " from " : " to ") +
            describe_peer(communicator, call["peer"].signed_number());
  return text;
}

std::string describe_step(const Step& step, symbols::Symbolizer& symbols) {
  return describe_operation(step) + at(step.call, symbols);
}

std::string describe_communicator(const Communicator& communicator) {
  std::vector<uint64_t> numbers;
  numbers.reserve(communicator.members.size());
  for (const Member* member : communicator.members) numbers.push_back(number_of(*member));
  const std::string ranks = numbered("rank", in_order(std::move(numbers)));
  const uint64_t seen = communicator.members.size();
  return fmt::format(
      "communicator {} of {}{}", communicator.members.front()->number, ranks,
      seen < communicator.size ? fmt::format(", and {} not seen", communicator.size - seen) : "");
}

std::string describe_position(const Step& step) {
  return fmt::format("{} {} {}", step.channel.is_transfer() ? "transfer" : "collective",
                     grouped(step.sequence),
                     (step.channel.is_transfer() ? "between them in " : "in ") +
                         describe_communicator(*step.member->communicator));
}

std::string describe_meeting(const Meeting& meeting, symbols::Symbolizer& symbols) {
  const std::string who = name_of(meeting.waiting);
  if (meeting.step != nullptr) {
    return fmt::format("{} reached {} ({})", who, describe_step(*meeting.step, symbols),
                       describe_position(*meeting.step));
  }
  return fmt::format("{} reached {}, to {}", who, diagnose::describe(meeting.call(), symbols),
                     meeting.making->parent == nullptr
                         ? fmt::format("make a communicator of {}", meeting.communicator->size)
                         : "split " + describe_communicator(*meeting.communicator));
}

std::string describe_state(const Rank& rank, symbols::Symbolizer& symbols) {
  const Fate fate = fate_of(rank, symbols);
  if (fate == Fate::kRunning) return "is " + describe_activity(rank, symbols);
  if (fate == Fate::kDied || fate == Fate::kLeft ||
      (fate == Fate::kGaveUp && !rank.wait && waits_on_host(rank, symbols)))
    return diagnose::how_it_ended(rank.ending, symbols);
  const std::string how =
      fate == Fate::kGaveUp ? (rank.ended_on_watchdog ? "its watchdog ended it" : "it gave up")
      : rank.ending.kind == Kind::kUnknown ? "it vanished, as it would on SIGKILL"
      : rank.ending.is_own_doing()         ? "it was stopped"
                                   : "it was killed by " + read::signal_name(rank.ending.signal);
  return fmt::format("was {} when {}", describe_activity(rank, symbols), how);
}

std::string describe_surprise(const Surprise& surprise, symbols::Symbolizer& symbols) {
  return fmt::format(
      "Rank {} is the one that broke the job's pattern: it went on to {} where the same steps had "
      "led {} to {}",
      surprise.rank->number, describe_operation(*surprise.step), counted(surprise.count, "time"),
      describe_step(*surprise.usual, symbols));
}

}  // namespace gputrace::nccl
