#include "repro/script.h"

#include <ranges>

#include "format/uploads.h"
#include "repro/c_text.h"
#include "repro/call_text.h"

namespace gputrace::repro {
namespace {

using Kind = Aim::Kind;
using model::Operation;
using Role = Part::Role;

constexpr int kSecondsOfHang = 10;

bool returns_status(const Step& step) {
  const api::Type* type = step.function->types.back();
  return type != nullptr && type->kind == api::Type::Kind::kStatus;
}

bool is_queued(const Step& step) {
  return step.call.queue && !step.call.failed() && !step.blocks() &&
         (step.call.signature->is_work() || step.call.has(Word::kEnqueues));
}

class Script {
 public:
  Script(Draft& draft, HostMemory& host, Dialect& dialect)
      : draft_(draft),
        aim_(draft.aim),
        body_(draft.body),
        host_(host),
        dialect_(dialect),
        calls_(draft, host, dialect) {
    find_unwritten();
  }

  void write() {
    body_.add_to_start({"start(argc, argv)"});
    for (const Part& part : draft_.slice.parts) {
      if (part.step->function != nullptr) {
        write(part);
      } else {
        draft_.missing.push_back(
            fmt::format("This release of gputrace does not know {} with these parameters.",
                        in_quotes(part.step->call.name())));
      }
    }
    if (draft_.slice.parts.back().step->function != nullptr)
      conclude(*draft_.slice.parts.back().step);
  }

 private:
  // Memory whose contents some work could see before anything has set them.
  void find_unwritten() {
    std::set<uint64_t> seen;
    for (const Part& part : draft_.slice.parts) {
      const Step& step = *part.step;
      if (step.makes_memory() && !step.host.empty()) seen.insert(step.storage);
      const bool is_seen = aim_.needs_contents() || step.call.role() == model::Role::kLaunches;
      for (const Touch& touch : step.touches) {
        if (is_seen && !step.call.failed() && seen.insert(touch.memory.storage).second &&
            !touch.overwrites)
          unwritten_.insert(touch.memory.storage);
      }
    }
  }

  void write(const Part& part) {
    const Step& step = *part.step;
    const Operation& call = step.call;
    note_flaws(step);
    const bool follows_in_order = part.role != Role::kExact && call.queue && pending_ != nullptr &&
                                  call.queue->kind != model::Queue::Kind::kOutOfOrder &&
                                  call.queue->key() == pending_->call.queue->key();
    // The host may be about to write to memory that queued work still uses.
    const bool touches_host = call.has(Word::kUnmaps) || call.notes()[format::kUploadNote];
    if ((call.signature->is_ordered && (!follows_in_order || touches_host)) ||
        call.effect() == model::Effect::kReleases)
      settle();
    if (aim_.judges(call)) wait_for_finished(step);
    const Changes changes = dialect_.before(part);
    if (changes.is_replaced) return;
    Statement statement = calls_.write(part, changes);
    if (aim_.names(call) && (aim_.kind != Kind::kResults || aim_.judged)) {
      const std::string place = draft_.place_of(call);
      body_.comment(
          fmt::format("{}{}{}.", introduction(call), place.empty() ? "" : ", at ", place));
      statement.place.clear();
    } else if (part.role == Role::kHolding && !std::exchange(has_holdings_, true)) {
      body_.comment("The program still held these.");
    }
    if (call.is(aim_.calls.front())) announce_crash();
    aim_.judges(call) ? write_judged(step, std::move(statement))
                      : write_checked(step, std::move(statement));
    dialect_.after(part);
    if (follows_in_order && step.blocks()) pending_ = nullptr;
    if (is_queued(step))
      part.role == Role::kExact ? exact_.push_back(&step) : void(pending_ = &step);
    if (unwritten_.contains(step.id)) {
      if (const std::string zero =
              dialect_.zero(step, draft_.name_of({step.id, call.subject().number()}));
          !zero.empty())
        body_.add(zero);
    }
    if (aim_.kind == Kind::kResults && call.succeeded()) show_result(step);
  }

  void note_flaws(const Step& step) {
    const std::string remedy = draft_.remedy_for_gaps();
    if (step.lacks_arguments && !remedy.empty() &&
        !(step.call.status_name() == "CL_INVALID_KERNEL_ARGS"))
      draft_.missing.push_back(fmt::format(
          "The calls that set some of a kernel's arguments are not in the trace. {}", remedy));
    if (step.is_cut_off)
      draft_.missing.emplace_back(
          "It rests on a chain of over 1,000 calls, such as a large graph, which is more than is "
          "followed.");
  }

  [[nodiscard]] std::string introduction(const read::Call& call) const {
    if (aim_.kind == Kind::kRace)
      return call.is(aim_.calls.front()) ? "One side of the race" : "The other side";
    if (!aim_.judges(call)) {
      const auto& culprit = aim_.finding->culprit;
      return culprit && culprit->call.is(call) ? "The culprit" : "A call that the report names";
    }
    return aim_.kind == Kind::kCrash  ? "The call in which the program died"
           : aim_.kind == Kind::kHang ? "The call in which the program hung"
                                      : "The call that failed";
  }

  void write_checked(const Step& step, Statement statement) {
    if (!step.call.failed() && returns_status(step))
      statement.text = fmt::format("CHECK({})", statement.text);
    if (!step.call.failed() && statement.assigns != nullptr)
      statement.text = fmt::format("CHECKED({})", statement.text);
    body_.add(std::move(statement));
  }

  void write_judged(const Step& step, Statement statement) {
    const std::string_view name = step.function->declaration.name();
    if (aim_.kind == Kind::kHang) {
      body_.add(fmt::format(
          "conclude_after({0}, 1, \"{1} is still waiting after {0} s. It hung in the trace too.\")",
          kSecondsOfHang, name));
      if (step.call.state == read::Call::State::kReturned)
        return body_.add(
            fmt::format("while ({}) usleep(1000)", dialect_.is_unfinished(step, statement.text)));
    }
    if (aim_.kind == Kind::kLateFailure && step.call.signature->is_work())
      return write_checked(step, std::move(statement));
    if (returns_status(step)) statement.text = "status = " + statement.text;
    // Where memory runs out depends on what else the process has, so a leak goes on for a while.
    const auto& parts = draft_.slice.parts;
    const auto leak = std::ranges::find_if(parts, [&](const Part& part) {
      return part.times > 1 && part.step->call.stack_id == step.call.stack_id &&
             part.step->function == step.function;
    });
    if (leak != parts.end()) {
      statement.times = leak->times;
      statement.stops_at_failure = true;
    }
    if (step.call.has(Word::kNullFails))
      statement = {.text = fmt::format("status = {} == NULL ? -1 : 0", statement.text),
                   .fills = statement.fills};
    body_.add(std::move(statement));
  }

  // Before the first of the calls, since a kernel may crash as soon as it is launched.
  void announce_crash() {
    const Step& last = *draft_.slice.parts.back().step;
    const bool may_die = aim_.kind == Kind::kCrash ||
                         (aim_.kind == Kind::kOverrun && aim_.finding->ending.crashed());
    if (!may_die || last.function == nullptr) return;
    body_.add(fmt::format("puts(\"The traced program died {} {}. Trying that now.\")",
                          aim_.judged ? "in" : "in the work of",
                          last.function->declaration.name()));
  }

  void settle() {
    if (const std::string wait =
            pending_ == nullptr ? "" : dialect_.wait_for(*std::exchange(pending_, nullptr));
        !wait.empty())
      body_.add(wait);
  }

  // What an event answers depends on whether its command has finished.
  void wait_for_finished(const Step& step) {
    for (const Reference& event : step.references) {
      const auto command = std::ranges::find(exact_, event.object.first, &Step::id);
      if (!event.is_event || event.is_unfinished || command == exact_.end()) continue;
      if (const std::string wait = dialect_.wait_for(**command); !wait.empty()) body_.add(wait);
    }
  }

  void wait_for_exact() {
    std::vector<std::string> waits;
    waits.reserve(exact_.size());
    for (const Step* step : exact_) waits.push_back(dialect_.wait_for(*step));
    drop_repeats(waits);
    for (const std::string& wait : waits) {
      if (!wait.empty()) body_.add(wait);
    }
  }

  void show_result(const Step& step) {
    const Operation& call = step.call;
    const auto source = std::ranges::find(step.touches, false, &Touch::writes);
    if (source == step.touches.end() || call.role() != model::Role::kCopies) return;
    const auto target = std::ranges::find(call.ranges, true, &model::Range::is_written);
    std::string memory;
    uint64_t size_bytes = 0;
    if (call.has(Word::kMaps) && call.mapping != Operation::Mapping::kToOverwrite &&
        !call.has(Word::kImage) && !call["image"]) {
      memory = call["result"] ? draft_.name_of({step.id, call["result"].bits})
                              : draft_.expression_for(source->memory);
      size_bytes = call.ranges.front().size_bytes();
    } else if (target != call.ranges.end() && target->is_at_pointer() &&
               target->side != model::Range::Side::kDevice) {
      const Reference* made = step.reference(target->base);
      const StepPointer maker = made == nullptr ? nullptr : made->maker.lock();
      const bool is_hosts = maker && (maker->call.has(Word::kHost) || maker->call.has(Word::kMaps));
      memory = made == nullptr ? host_.existing(target->base)
               : is_hosts      ? draft_.expression_for(*made)
                               : "";
      size_bytes = target->reach_bytes();
    }
    if (memory.empty()) return;
    settle();
    const std::string place = draft_.short_place_of(call);
    const std::string what =
        draft_.name_of(source->memory.object) + (place.empty() ? "" : " at " + place);
    body_.add(fmt::format("show({}, {}, {}, {})", c_string(c_comment(what)), memory, size_bytes,
                          draft_.element_of(source->memory.storage)));
  }

  void conclude(const Step& last) {
    const std::string_view name = last.function->declaration.name();
    if (aim_.kind == Kind::kRefusal || (aim_.kind == Kind::kResults && aim_.judged)) {
      const bool is_null = last.call.has(Word::kNullFails);
      const std::string status = is_null ? "NULL"
                                 : last.call.known_status() == nullptr
                                     ? "an error"
                                     : std::string(last.call.status_name());
      // No header has gputrace's name for that one.
      if (is_null || status == "CL_NVIDIA_KERNEL_FAULT" || last.call.known_status() == nullptr)
        return body_.add(
            fmt::format(R"(return same_status("{}", {}, "{}"))", name, last.call.status, status));
      return body_.add(fmt::format("return SAME_STATUS(\"{}\", {})", name, status));
    }
    if (aim_.kind == Kind::kHang)
      return body_.add(
          fmt::format("return conclude(0, \"{} returned here. In the trace it hung.\")", name));
    if (aim_.kind == Kind::kLateFailure && !last.call.signature->is_work())
      return body_.add(fmt::format("return fails_too(\"{}\")", name));
    dialect_.let_go();
    settle();
    const bool has_own_wait = aim_.kind == Kind::kRace || aim_.kind == Kind::kLateFailure;
    if (has_own_wait && dialect_.conclude()) return;
    // There, the lack of a wait is the mistake.
    if (aim_.finding == nullptr || !aim_.finding->rule.ends_with("-never-waited-for"))
      wait_for_exact();
    if (aim_.kind == Kind::kResults) return body_.add("return verdict(0)");
    if (aim_.kind == Kind::kCrash)
      return body_.add(fmt::format("return conclude(0, \"{} did not crash here.\")", name));
    if (!has_own_wait && dialect_.conclude()) return;
    const bool is_in_the_calls =
        aim_.finding->reason.hazard || aim_.finding->rule.starts_with("host-memory-");
    draft_.caveats.push_back(
        fmt::format("No status shows this fault, so the program exits with {} once the driver has "
                    "accepted the same calls. To see the fault, run it under `gputrace run "
                    "--deep`, Oclgrind or compute-sanitizer.",
                    is_in_the_calls ? 1 : 0));
    if (is_in_the_calls)
      return body_.add(fmt::format(
          "return conclude(1, \"{} was accepted with the same mistake as in the trace.\")", name));
    body_.add(fmt::format(
        "return conclude(0, \"{} was called as in the trace. Only a checker can see the fault.\")",
        name));
  }

  Draft& draft_;
  const Aim& aim_;
  Listing& body_;
  HostMemory& host_;
  Dialect& dialect_;
  CallWriter calls_;
  std::set<uint64_t> unwritten_;   // By storage.
  const Step* pending_ = nullptr;  // The latest command that only prepares, until it is waited for.
  std::vector<const Step*> exact_;  // The other commands.
  bool has_holdings_ = false;
};

}  // namespace

void write_script(Draft& draft, HostMemory& host, Dialect& dialect) {
  Script(draft, host, dialect).write();
}

}  // namespace gputrace::repro
