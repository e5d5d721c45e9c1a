#include "diagnose/hazard_words.h"

#include <bit>

#include "diagnose/launch_words.h"
#include "model/hazards/hazards.h"

namespace gputrace::diagnose {
namespace {

using model::Conflict;
using model::Hazard;
using Kind = Hazard::Kind;
using Use = model::Access::Use;

std::string capitalised(std::string text) {
  if (text.starts_with("kernel ")) text.front() = 'K';
  return text;
}

bool have_one_cause(const Hazard& one, const Hazard& other) {
  if (!one.is_pair() || !other.is_pair() ||
      (one.conflict > Conflict::kPossible) != (other.conflict > Conflict::kPossible))
    return false;
  const auto queues = [](const Hazard& each) {
    return std::minmax({each.earlier.command->queue.key(), each.later.command->queue.key()});
  };
  const auto has = [&](const model::Access& access) {
    return std::ranges::any_of(std::array{&one.earlier, &one.later}, [&](const model::Access* own) {
      return own->command->call.signature == access.command->call.signature &&
             own->command->call.stack_id == access.command->call.stack_id;
    });
  };
  return queues(one) == queues(other) && (has(other.earlier) || has(other.later));
}

}  // namespace

std::string HazardWords::at(const read::Call& made) const {
  const std::string location = outcome.symbols.location(made);
  return location.empty() ? "" : " at " + location;
}

std::string HazardWords::name(Side side) const {
  const model::Command& doer = access(side).doer();
  const bool is_launch =
      access(side).is_kernels() && doer.call.signature->role == model::Role::kLaunches;
  return is_launch ? describe_kernel(doer.kernel) : doer.call.name();
}

std::string HazardWords::doer(Side side) const {
  const std::string own = name(side) + at(access(side).doer().call);
  return access(side).node
             ? fmt::format("{} (in the graph that is launched{})", own, at(call(side)))
             : own;
}

std::string HazardWords::both() const {
  return hazard.is_pair() ? doer(kLater) + " with " + doer(kEarlier) : "";
}

std::string HazardWords::queue(Side side) const {
  const std::optional<read::Call>& made = hazard.queues_made_by.at(side);
  const std::string noun = noun_(access(side).command->queue);
  const std::string location = made ? outcome.symbols.location(*made) : "";
  if (location.empty())
    return made ? fmt::format("{} {:#x}", noun, access(side).command->queue.handle) : noun;
  // A loop or a helper makes many on one line.
  const std::optional<read::Call>& other =
      hazard.queues_made_by.at(side == kEarlier ? kLater : kEarlier);
  const bool has_twin = other && !other->is(*made) && outcome.symbols.location(*other) == location;
  return fmt::format("{} {}made at {}", noun,
                     has_twin ? fmt::format("{:#x}, ", access(side).command->queue.handle) : "",
                     location);
}

std::string HazardWords::parameter(Side side) const {
  const model::Access& own = access(side);
  const read::Call& made = own.doer().call;
  if (own.argument < 0) return {};
  const auto index = static_cast<size_t>(own.argument);
  if (!own.is_kernels())
    return made.signature->role == model::Role::kLaunches
               ? "operand " + made.signature->declaration.parameters.at(index).name
               : "";
  model::KernelArgument argument{.index = index};
  const std::vector<model::KernelParameter> named =
      model::parameters_in(model::kernel_name(own.doer().kernel));
  if (index < named.size()) argument.parameter = named[index];
  if (own.parameter != nullptr) argument.parameter = *own.parameter;
  return argument.title();
}

std::string HazardWords::memory() const {
  const model::Box& bytes = hazard.bytes;
  const std::string amount =
      bytes.is_solid() ? exact_bytes(bytes.width)
      : bytes.width != 0
          ? fmt::format("{} of {}", counted(read::times(bytes.rows, bytes.slices), "row"),
                        exact_bytes(bytes.width))
          : fmt::format("some rows within {}", exact_bytes(bytes.end - bytes.start));
  if (!hazard.buffer) return fmt::format("{} at {:#x}", amount, bytes.start);
  model::Buffer buffer = *hazard.buffer;
  buffer.released_by.reset();
  const std::string whole = describe_buffer(buffer, outcome.symbols);
  if (bytes.end == 0) return "pixels of " + whole;
  if (bytes.is_solid() && bytes.width >= buffer.size_bytes && buffer.size_bytes != 0)
    return "all of " + whole;
  // A pointer's reach is no count of what a kernel touches.
  if (!hazard.later.is_certain && !hazard.earlier.is_certain)
    return fmt::format("from byte {} of {}", grouped(bytes.start), whole);
  return fmt::format("{} from byte {} of {}", amount, grouped(bytes.start), whole);
}

// "may write it through argument 0 (float*)"
std::string HazardWords::deed(Side side, std::string_view object) const {
  constexpr std::array kVerbs = {"reads", "is given", "may write", "writes", "allocates", "frees"};
  const std::string through = parameter(side);
  const std::string_view verb = call(side).has(Word::kMaps) ? "maps"
                                : call(side).has(Word::kUnmaps)
                                    ? "hands back what the host wrote to"
                                    : kVerbs.at(static_cast<size_t>(access(side).use));
  if (through.empty()) return fmt::format("{} {}", verb, object);
  return fmt::format("{} {}{} {} {}", verb, object, object == "it" ? "" : ",",
                     access(side).is_kernels() ? "through" : "as its", through);
}

void HazardWords::tell_pair(Reason& reason) const {
  const model::Command& earlier = *hazard.earlier.command;
  const bool is_one_queue = earlier.queue.key() == hazard.later.command->queue.key();
  const auto on = [&](Side side) {
    if (!access(side).place) return std::string();
    return fmt::format(", on {},", is_one_queue && side == kEarlier ? "the same one" : queue(side));
  };
  reason.other = earlier.call;
  reason.headline = fmt::format("{} races with {}", name(kLater), name(kEarlier));
  reason.why = fmt::format("{}{} {}. ", doer(kLater), on(kLater), deed(kLater, memory()));
  if (hazard.kind == Kind::kReuse) {
    reason.headline =
        fmt::format("{} was given memory that {} may still use", name(kLater), name(kEarlier));

    reason.why +=
        fmt::format("The pool made that tensor from the memory of another, which was freed{}. But ",
                    at(*hazard.related));
  }
  if (hazard.later.use == Use::kFrees)
    reason.headline =
        fmt::format("{} freed memory that {} may still use", name(kLater), name(kEarlier));
  const std::string first = doer(kEarlier);
  reason.why += fmt::format("{}{} {}, and no event or wait orders the two",
                            hazard.kind == Kind::kReuse ? first : capitalised(first), on(kEarlier),
                            deed(kEarlier, hazard.kind == Kind::kReuse ? "that one" : "it"));
  if (hazard.conflict == Conflict::kLikely && hazard.earlier.is_certain && hazard.later.is_certain)
    reason.why +=
        ". But work that was queued between them wrote to the host's memory, which the program may "
        "have watched";
  if (hazard.conflict == Conflict::kPossible) {
    reason.why +=
        ". That is a race only if they touch the same bytes and one writes, which the trace does "
        "not show";
    reason.if_ended_well = Standing::kListed;
    reason.if_ended_badly = Standing::kLead;
  }
  const bool is_launch =
      earlier.call.signature->role == model::Role::kLaunches && !hazard.is_within_graph;
  if (is_launch && earlier.is_made_to_block) {
    reason.if_ended_well = reason.if_ended_badly = std::max(reason.if_ended_well, Standing::kLead);
  } else if (is_launch && outcome.process().fact("settings")["sync"].number() != 0) {
    reason.why += ". In this run, gputrace's own wait after each launch kept them apart";
  }
}

void HazardWords::tell_number(Reason& reason) const {
  const bool is_wide = hazard.later.element_bytes == sizeof(double);
  const int64_t integer =
      is_wide ? static_cast<int64_t>(hazard.bits) : static_cast<int32_t>(hazard.bits);
  const double real = is_wide ? std::bit_cast<double>(hazard.bits)
                              : std::bit_cast<float>(static_cast<uint32_t>(hazard.bits));
  reason.headline = fmt::format("{} passed an integer for a float", call(kLater).name());
  reason.why = fmt::format(
      "{} of {} was given {}{}, which looks like the integer {}. Nothing converts an argument "
      "to the kernel's type",
      parameter(kLater), describe_kernel(hazard.later.command->kernel),
      integer < 0 ? "NaN" : fmt::format("{:.2g}", real), at(call(kLater)), integer);
  reason.help = fmt::format("pass it from a variable of type {}, as {}.0{}",
                            is_wide ? "double" : "float", integer, is_wide ? "" : "f");
  reason.if_ended_well = Standing::kLead;
}

Reason HazardWords::reason() const {
  Reason reason{.confidence = confirmed_if(hazard.conflict == Conflict::kCertain),
                .blames = call(kLater),
                .is_always_a_fault = true};
  switch (hazard.kind) {
    case Kind::kStillMapped:
      reason.other = call(kEarlier);
      reason.headline =
          fmt::format("{} was launched on a buffer that is still mapped", name(kLater));
      reason.why = fmt::format(
          "{} {}. {} mapped that for writing, and it has not been unmapped, so a device with "
          "memory of its own has not seen what the host wrote",
          doer(kLater), deed(kLater, memory()), doer(kEarlier));
      if (hazard.conflict > Conflict::kPossible) break;
      reason.why += ". That is wrong only if the kernel touches those bytes";
      reason.if_ended_well = Standing::kListed;
      reason.if_ended_badly = Standing::kLead;
      break;
    case Kind::kNeverWaitedFor:
      reason.headline = fmt::format("the result of {} was never waited for", name(kLater));
      reason.why = fmt::format(
          "{}, on {}, {}, which the host can read. That call returns before it has finished, and "
          "the program ended with no wait for it, so it may have used what was there before",
          doer(kLater), queue(kLater), deed(kLater, memory()));
      reason.if_ended_well =
          outcome.ending.kind == read::Ending::Kind::kExit && !hazard.is_usually_waited_for
              ? Standing::kLead
              : Standing::kNone;
      // A program that dies between a copy and its wait never saw the result.
      if (!outcome.ending.gave_up() || hazard.is_usually_waited_for)
        reason.if_ended_badly = Standing::kListed;
      break;
    case Kind::kNeverWritten:
      reason.headline = fmt::format("{} read a buffer that nothing had written", name(kLater));
      reason.why = fmt::format(
          "{} {}. That buffer was never written, mapped, or given to a kernel that could write it, "
          "so it holds whatever was there before",
          doer(kLater), deed(kLater, memory()));
      reason.help =
          "fill that buffer first, or check that it is the one that the kernel or the copy before "
          "was given";
      reason.if_ended_well = Standing::kListed;
      break;
    case Kind::kIntegerForFloat:
      tell_number(reason);
      break;
    case Kind::kUpload:
      reason.why = fmt::format(
          "{} returned while it was still in flight, and {} of the host's memory. That must not "
          "change, or be freed, until the copy has been waited for",
          doer(kLater), "needed " + exact_bytes(hazard.bytes.size_bytes()));
      reason.help = "`gputrace run --deep` checks that it does not";
      reason.if_ended_well = Standing::kNone;
      reason.if_ended_badly = outcome.model.is_deep() ? Standing::kNone : Standing::kNote;
      break;
    default:
      tell_pair(reason);
  }
  if (hazard.count > 1) reason.why += fmt::format(". It happened {} times", grouped(hazard.count));
  return reason;
}

std::vector<Reason> HazardRules::find(std::string_view rule, const Outcome& outcome) const {
  constexpr size_t kMostOthers = 3;
  if (outcome.hazards == nullptr) return {};
  std::vector<Reason> reasons;
  std::vector<std::vector<std::string>> others;
  for (const std::shared_ptr<const Hazard>& hazard : outcome.hazards->found()) {
    if (hazard->later.command->call.signature->family != family || rule_of(*hazard) != rule)
      continue;
    const HazardWords words(*hazard, outcome, noun);
    const auto same = std::ranges::find_if(
        reasons, [&](const Reason& each) { return have_one_cause(*each.hazard, *hazard); });
    if (same != reasons.end()) {
      others[static_cast<size_t>(same - reasons.begin())].push_back(words.both());
      continue;
    }
    Reason& reason = reasons.emplace_back(words.reason());
    reason.hazard = hazard;
    advise(rule, words, reason);
    others.push_back({words.both()});
  }
  for (size_t index = 0; index < reasons.size(); ++index) {
    drop_repeats(others[index]);
    if (others[index].size() > 1)
      reasons[index].why +=
          ". The same goes for " + listed(std::span(others[index]).subspan(1), kMostOthers);
  }
  return reasons;
}

}  // namespace gputrace::diagnose
