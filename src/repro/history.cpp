#include "repro/history.h"

#include <ranges>
#include <unordered_set>

#include "read/call_stream.h"
#include "repro/origins.h"
#include "repro/touches.h"

namespace gputrace::repro {
namespace {

using model::Effect;
using model::Operation;
using model::Role;

constexpr size_t kMostCommands = 20'000;

bool is_command(const Step& step) {
  const Operation& call = step.call;
  const bool frees_memory = call.effect() == Effect::kReleases &&
                            std::ranges::any_of(step.references, &Reference::storage);
  return call.signature->is_work() || call.has(Word::kEnqueues) || call.has(Word::kCompletes) ||
         (call.has(Word::kCleansUp) && call.signature->meaning.queue()) || frees_memory;
}

// It takes only numbers, and gives nothing back: a limit, a flag, a reset.
bool is_ambient(const Step& step) {
  const Operation& call = step.call;
  const auto is_plain = [](const api::Parameter& parameter) {
    return parameter.direction == api::Direction::kValue && !is_address(parameter.type) &&
           parameter.type != "kernel";
  };
  if (call.has(Word::kResets)) return true;
  return step.references.empty() && Origins::configures(step) && !call.has(Word::kStarts) &&
         !call.has(Word::kConfigures) && call.effect() == Effect::kNone &&
         std::ranges::all_of(step.function->declaration.parameters, is_plain);
}

class Follower {
 public:
  explicit Follower(const Aim& aim) : aim_(aim), model_(aim.process()) {
    for (const read::Signature& signature : aim.process().signatures())
      history_.functions.push_back(Function::of(signature));
  }

  void take(const read::Call& call) {
    // Until the end, another thread could have done what a hang waits for.
    if (history_.aimed_at.size() == aim_.calls.size() && aim_.kind != Aim::Kind::kHang) return;
    const Operation& operation = model_.lower(call);
    const bool is_aimed_at = aim_.names(call);
    const bool may_matter = call.depth == 0 && !call.has(Word::kInPool) && !call.is_sample &&
                            history_.functions[call.signature->index] &&
                            (call.succeeded() || operation.role() == Role::kBuilds);
    if (!is_aimed_at && !may_matter) return model_.apply(operation);

    const std::shared_ptr<Step> step = step_for(operation, is_aimed_at);
    if (is_aimed_at) take_aimed_at(step);
    model_.apply(operation);
    step->place = model_.order().place();
    if (step->function == nullptr) return;
    origins_.apply(step);
    if (!call.succeeded()) return;
    select(*step);
    if (is_command(*step)) log(step);
    if (is_ambient(*step))
      settings_[{step->function, call.input(0).number(), step->selection.device}] = step;
  }

  History finish() && { return std::move(history_); }

 private:
  std::shared_ptr<Step> step_for(const Operation& operation, bool is_aimed_at) {
    auto step = std::make_shared<Step>();
    step->id = ++step_count_;
    step->call = operation;
    const std::optional<Function>& function = history_.functions[operation.signature->index];
    if (!function) return step;
    step->function = &*function;
    if (const Stack& stack = selections_[operation.thread]; !stack.empty()) {
      step->selection = stack.back().first;
      if (stack.back().second) step->needs.push_back(stack.back().second);
      // A context may have been destroyed while it was current.
      const auto& context = step->selection.context;
      if (const Origins::Origin* origin = context ? origins_.find(*context) : nullptr;
          origin != nullptr && origin->release)
        step->needs.push_back(origin->release);
    }
    origins_.resolve(*step, model_.objects(), model_.order(), is_aimed_at);
    find_touches(*step, origins_, model_.objects());
    if (operation.effect() == Effect::kSets && operation.signature->kernel_parameter >= 0) {
      const auto& parameters = model::parameters_of(operation, model_.objects());
      const uint64_t index = operation.number_of(operation.clause(Word::kSets)[Word::kIndex]);
      if (index < parameters.size())
        step->parameter = {model_.objects().program_of(operation)->kernels, &parameters[index]};
    }
    return step;
  }

  void take_aimed_at(const StepPointer& step) {
    history_.aimed_at.push_back(step);
    if (aim_.judges(step->call) && aim_.kind == Aim::Kind::kHang) {
      for (const model::Work& work : model_.order().awaited_by(step->call)) {
        history_.awaited.push_back(work.latest);
        if (work.first_held) history_.awaited.push_back(*work.first_held);
      }
    }
    if (history_.aimed_at.size() < aim_.calls.size()) return;
    std::ranges::copy(settings_ | std::views::values, std::back_inserter(history_.settings));
    for (const Origins::Origin* origin : origins_.live()) {
      if (aim_.needs_holdings()) history_.holdings.push_back(origin->maker);
      for (const auto& [key, setting] : origin->settings) {
        if (api::is(origin->type, Word::kQueue) && setting->call.signature->is_ordered)
          history_.settings.push_back(setting);
      }
    }
  }

  void select(const Step& step) {
    const Operation& call = step.call;
    Stack& stack = selections_[call.thread];
    if ((call.has(Word::kPops) || call.has(Word::kSelects)) && !stack.empty()) stack.pop_back();
    if (!call.has(Word::kSelects) && !call.has(Word::kPushes)) return;
    const api::Operand& context =
        call.clause(call.has(Word::kPushes) ? Word::kPushes : Word::kSelects).first();
    const uint64_t handle = call.number_of(context);
    if (!context) {
      stack.push_back(
          {{static_cast<int>(call.number_of(call.clause(Word::kDevice).first())), {}}, nullptr});
    } else if (const Origins::Origin* origin = origins_.find(context.type, handle)) {
      stack.push_back(
          {{-1, Reference{handle, {origin->maker->id, handle}, origin->maker}}, origin->maker});
    } else if (handle != 0) {
      stack.push_back({{std::max(call.owner.device, 0), {}}, nullptr});
    }
  }

  // When there are too many, the latest of each stage stays.
  void log(const StepPointer& step) {
    std::deque<StepPointer>& commands = history_.commands;
    commands.push_back(step);
    if (commands.size() <= kMostCommands) return;
    std::deque<StepPointer> kept;
    std::unordered_set<uint64_t> stages;
    for (const StepPointer& command : commands | std::views::reverse) {
      if (kept.size() < kMostCommands / 2 && stages.insert(stage_of(*command)).second)
        kept.push_front(command);
    }
    history_.forgotten_commands += commands.size() - kept.size();
    commands = std::move(kept);
  }

  // With the step that made each context.
  using Stack = std::vector<std::pair<Selection, StepPointer>>;

  const Aim& aim_;
  model::Model model_;
  Origins origins_;
  History history_;
  uint64_t step_count_ = 0;
  std::map<uint32_t, Stack> selections_;  // By thread.
  std::map<std::tuple<const Function*, uint64_t, int>, StepPointer> settings_;
};

}  // namespace

uint64_t stage_of(const Step& command) {
  const Operation& call = command.call;
  uint64_t stage = (call.signature->index << 32U | call.stack_id) * 31 +
                   std::hash<std::string_view>()(call.kernel);
  for (const Touch& touch : command.touches) {
    if (touch.writes) stage = stage * 1'000'003 + touch.memory.storage;
  }
  return stage;
}

History history_of(const Aim& aim) {
  Follower follower(aim);
  read::for_each_call(std::array{&aim.process()}, read::Order::kEffect,
                      [&](const read::Call& call) { follower.take(call); });
  return std::move(follower).finish();
}

}  // namespace gputrace::repro
