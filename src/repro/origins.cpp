#include "repro/origins.h"

#include "read/process.h"

namespace gputrace::repro {
namespace {

using model::Effect;
using model::Role;
using read::Value;
using Origin = Origins::Origin;
using SettingKey = decltype(Origin::settings)::key_type;

// Steps are freed by recursion, so a chain of them must have an end.
constexpr size_t kLongestChain = 1000;
// Smaller numbers are not taken for handles where their type does not say.
constexpr uint64_t kLeastPointer = 0x10000;

// A graph's nodes, and the work of a capture, each need the one before.
constexpr SettingKey kChain = {nullptr, UINT64_MAX};
constexpr SettingKey kDescription = {nullptr, UINT64_MAX - 1};

// A later setting replaces one with the same key.
SettingKey key_of_setting(const Step& step) {
  const model::Operation& call = step.call;
  if (call.has(Word::kAddsTo) || call.has(Word::kBeginsCapture)) return kChain;
  if (call.effect() == Effect::kDescribes) return kDescription;
  if (const api::Operand& index = call.clause(Word::kSets)[Word::kIndex])
    return {nullptr, call.number_of(index)};
  uint64_t which = call.input(0).number();
  for (size_t position = 1; position < call.signature->result_index(); ++position) {
    const api::Type* type = step.function->types[position];
    const Value value = call.input(position);
    const bool names_attribute = type != nullptr && type->kind == api::Type::Kind::kEnum &&
                                 position + 1 < call.signature->result_index();
    which = which * 31 +
            (names_attribute ? value.number() : std::hash<std::string_view>()(value.text()));
  }
  return {step.function, which};
}

}  // namespace

// Walks one call's arguments.
class Resolver {
 public:
  Resolver(const Origins& origins, Step& step, const model::Objects& objects,
           const model::Order& order, bool is_aimed_at)
      : origins_(origins),
        step_(step),
        objects_(objects),
        order_(order),
        is_aimed_at_(is_aimed_at) {}

  void walk_arguments() {
    const std::vector<api::Parameter>& parameters = step_.function->declaration.parameters;
    for (position_ = 0; position_ < parameters.size(); ++position_) {
      const api::Parameter& parameter = parameters[position_];
      if (parameter.direction == api::Direction::kOut) continue;
      if (parameter.type == "bytes") {
        take_bytes(step_.call.at(static_cast<int>(position_)));
      } else {
        walk(step_.call.input(position_), parameter, step_.function->types[position_]);
      }
    }
    for (const StepPointer& needed : step_.needs)
      step_.depth = std::max(step_.depth, needed->depth + 1);
    if (step_.depth <= kLongestChain) return;
    step_.needs.clear();
    step_.depth = 0;
    step_.is_cut_off = true;
  }

 private:
  void walk(const Value& value, const api::Parameter& parameter, const api::Type* type,
            bool is_item = false) {
    if (value.is_integer()) return take_word(value.bits, parameter, type);
    if (value.kind != Value::Kind::kList || parameter.type == "str") return;
    const std::vector<Value> items = value.items();
    if (parameter.is_array && !is_item) {
      for (const Value& item : items) walk(item, parameter, type, true);
    } else if (type != nullptr && type->kind == api::Type::Kind::kStruct) {
      const std::vector<const api::Parameter*> fields = type->recorded_fields();
      for (size_t index = 0; index < std::min(fields.size(), items.size()); ++index) {
        walk(items[index], *fields[index],
             api::built_in_catalog().type(fields[index]->type, step_.function->release));
      }
    }
  }

  void take_word(uint64_t word, const api::Parameter& parameter, const api::Type* type) {
    if (word == 0) return;
    if (is_address(parameter.type)) {
      if (const StepPointer opener = origins_.opener_of(word)) step_.needs.push_back(opener);
      refer(origins_.find(nullptr, word), word, false);
    } else if (is_handle(type) || (parameter.type == "u64" && word >= kLeastPointer)) {
      refer(handle(type, word), word, parameter.is_array);
    }
  }

  // A kernel's argument or an attribute may be a handle or an address.
  void take_bytes(const Value& value) {
    const uint64_t word = value.bytes_as_number().value_or(0);
    if (value.data.size() != step_.call.process->header().pointer_bytes || word < kLeastPointer)
      return;
    const Origin* object = handle(nullptr, word);
    refer(object != nullptr ? object : origins_.find(nullptr, word), word, false);
  }

  [[nodiscard]] const Origin* handle(const api::Type* type, uint64_t word) const {
    const auto found = origins_.handles_.find(Origins::key_of(type, word));
    return found == origins_.handles_.end() ? nullptr : &found->second;
  }

  void refer(const Origin* origin, uint64_t word, bool is_in_list) {
    if (origin == nullptr || step_.reference(word) != nullptr) return;
    const Step& maker = *origin->maker;
    Reference reference{word, {maker.id, origin->handle}, origin->maker};
    reference.parameter = step_.function->declaration.parameters[position_].name;
    // A command may follow a million others through its events.
    reference.is_event =
        api::is(origin->type, Word::kEvent) && (is_in_list || maker.call.signature->is_ordered);
    reference.is_unfinished =
        reference.is_event && !(maker.place && order_.is_finished(maker.place));
    if (!reference.is_event) reference.storage = maker.storage;
    if (const model::Object* kernel =
            api::is(origin->type, Word::kKernel) ? objects_.find(origin->type, word) : nullptr)
      reference.name = kernel->name;
    step_.references.push_back(reference);
    if (!reference.is_event || is_aimed_at_ || !maker.call.signature->is_ordered)
      need(*origin, reference.is_event ? step_.awaited : step_.needs);
  }

  void need(const Origin& origin, std::vector<StepPointer>& needs) {
    needs.push_back(origin.maker);
    if (origin.release) needs.push_back(origin.release);
    // One setting does not depend on another, unless it is the one that failed.
    const bool stands_alone =
        position_ == 0 && !is_aimed_at_ && Origins::configures(step_) &&
        (step_.call.effect() == Effect::kSets || step_.call.effect() == Effect::kDescribes ||
         origin.settings.contains(key_of_setting(step_)));
    const bool only_counts =
        step_.call.effect() == Effect::kReleases || step_.call.effect() == Effect::kRetains;
    const bool fails_to_set = is_aimed_at_ && step_.call.effect() == Effect::kSets;
    if (!stands_alone && !only_counts && !fails_to_set) {
      for (const auto& [key, setting] : origin.settings) needs.push_back(setting);
    }
    if (!is_aimed_at_) return;
    // It may have ended with its context; and a program that has a kernel cannot be built again.
    const std::optional<Reference>& context = origin.maker->selection.context;
    if (const Origin* owner = context ? origins_.find(*context) : nullptr;
        owner != nullptr && owner->release)
      needs.push_back(owner->release);
    const StepPointer child = origin.child.lock();
    if (child == nullptr || step_.call.effect() != Effect::kDescribes) return;
    const Origin* made = handle(nullptr, child->call.subject().number());
    if (made != nullptr && made->maker == child && !made->release) needs.push_back(child);
  }

  const Origins& origins_;
  Step& step_;
  const model::Objects& objects_;
  const model::Order& order_;
  bool is_aimed_at_;
  size_t position_ = 0;
};

void Origins::resolve(Step& step, const model::Objects& objects, const model::Order& order,
                      bool is_aimed_at) const {
  Resolver(*this, step, objects, order, is_aimed_at).walk_arguments();
}

const Origin* Origins::find(const api::Type* type, uint64_t word) const {
  if (type != nullptr) {
    const auto found = handles_.find(key_of(type, word));
    return found == handles_.end() ? nullptr : &found->second;
  }
  const auto later = memory_.upper_bound(word);
  if (later == memory_.begin()) return nullptr;
  const Origin& memory = std::prev(later)->second;
  // The host may have that address by now.
  const bool is_stale =
      memory.release &&
      (memory.maker->call.has(Word::kHost) || memory.maker->call.has(Word::kManaged)) &&
      word != memory.handle;
  return word - memory.handle < std::max<uint64_t>(memory.size_bytes, 1) && !is_stale ? &memory
                                                                                      : nullptr;
}

const Origin* Origins::find(const Reference& reference) const {
  const auto& [maker, handle] = reference.object;
  const auto found = handles_.find({nullptr, handle});
  const Origin* origin = found != handles_.end() ? &found->second : find(nullptr, handle);
  return origin != nullptr && origin->maker->id == maker ? origin : nullptr;
}

std::vector<const Origin*> Origins::live() const {
  std::vector<const Origin*> found;
  found.reserve(handles_.size() + memory_.size());
  for (const auto& [key, origin] : handles_) found.push_back(&origin);
  for (const auto& [address, origin] : memory_) found.push_back(&origin);
  std::erase_if(found, [](const Origin* origin) { return origin->release != nullptr; });
  return found;
}

StepPointer Origins::opener_of(uint64_t address) const {
  const auto later = openers_.upper_bound(address);
  if (later == openers_.begin()) return nullptr;
  const auto& [start, opener] = *std::prev(later);
  return address == start ||
                 (!opener->host.empty() && address - start < opener->host.front().size_bytes)
             ? opener
             : nullptr;
}

bool Origins::configures(const Step& step) {
  const model::Operation& call = step.call;
  if (call.effect() == Effect::kSets || call.effect() == Effect::kDescribes) return true;
  if (call.signature->is_ordered) return call.has(Word::kSignals) && call.effect() == Effect::kNone;
  // A mapping is made at an address that the program already has.
  return (call.effect() == Effect::kNone || call.has(Word::kBackedBy)) &&
         call.role() != Role::kAsks && !call.has(Word::kCleansUp) && !call.has(Word::kAddsTo) &&
         !contains(call.name(), "Get") && !call.has(Word::kSelects) && !call.has(Word::kPushes) &&
         std::ranges::none_of(step.function->declaration.parameters, is_callback);
}

Origin* Origins::subject_of(const Step& step) {
  const api::Operand& graph = step.call.clause(Word::kAddsTo).first();
  const auto position = static_cast<size_t>(std::max(graph.position(), 0));
  if (position >= step.call.signature->result_index()) return nullptr;
  const api::Type* type = step.function->types[position];
  if (!is_handle(type) && !is_address(step.function->declaration.type_at(position))) return nullptr;
  return const_cast<Origin*>(find(type, step.call.input(position).number()));
}

void Origins::make(const StepPointer& step, size_t position, uint64_t handle) {
  const model::Operation& call = step->call;
  const bool is_subject = std::cmp_equal(position, call.signature->subject);
  const bool is_new = (is_subject && call.effect() == Effect::kCreates) || call.has(Word::kMaps);
  const bool is_memory = is_address(step->function->declaration.type_at(position));
  const api::Type* type = is_memory    ? nullptr
                          : is_subject ? call.signature->subject_type
                                       : step->function->types[position];
  if (handle == 0 ||
      (is_memory ? !is_new && call.role() == Role::kAsks && !contains(call.name(), "DevicePointer")
                 : !is_handle(type)))
    return;
  if (const Origin* known = find(type, handle); !is_new && known != nullptr && !known->release)
    return;
  if (!is_memory) {
    handles_.insert_or_assign(key_of(type, handle),
                              Origin{step, handle, type, is_subject ? call.size_bytes : 0});
    return;
  }
  const uint64_t size_bytes = call.has(Word::kMaps) && !call.ranges.empty()
                                  ? call.ranges.front().size_bytes()
                              : call.size_bytes != 0 ? call.size_bytes
                                                     : call["size"].number();
  memory_.erase(memory_.lower_bound(handle), memory_.lower_bound(read::sum(handle, size_bytes)));
  memory_.insert_or_assign(handle, Origin{step, handle, nullptr, size_bytes});
}

void Origins::count_reference(const StepPointer& step) {
  for (const uint64_t handle : step->call.subject().handles()) {
    const api::Type* type =
        step->function->types[static_cast<size_t>(step->call.signature->subject)];
    auto* origin = const_cast<Origin*>(find(is_handle(type) ? type : nullptr, handle));
    if (origin == nullptr) continue;
    if (step->call.effect() == Effect::kRetains) {
      ++origin->references;
      origin->release.reset();
    } else if (origin->references != 0) {
      if (--origin->references == 0) origin->release = step;
    }
  }
}

void Origins::configure(const StepPointer& step) {
  const model::Operation& call = step->call;
  Origin* subject = subject_of(*step);
  if (subject != nullptr &&
      (configures(*step) || call.has(Word::kAddsTo) || call.has(Word::kBeginsCapture)))
    subject->settings[key_of_setting(*step)] = step;
  if (subject != nullptr && call.effect() == Effect::kCreates) subject->child = step;
  const api::Operand& queue = call.signature->meaning.queue();
  auto* stream = const_cast<Origin*>(queue ? find(queue.type, call.number_of(queue)) : nullptr);
  if (stream == nullptr || !call.signature->is_ordered || !stream->settings.contains(kChain))
    return;
  stream->settings[kChain] = step;
  if (call.has(Word::kEndsCapture)) stream->settings.erase(kChain);
}

void Origins::follow_host_memory(const StepPointer& step) {
  const model::Operation& call = step->call;
  if (call.has(Word::kUnmaps)) {
    const uint64_t address = call.value_of(call.clause(Word::kUnmaps)[Word::kValue]).bits;
    openers_.erase(address);
    if (const auto mapped = memory_.find(address);
        mapped != memory_.end() && mapped->second.maker->call.has(Word::kMaps))
      memory_.erase(mapped);
  } else if (call.has(Word::kMaps) && !call.ranges.empty()) {
    openers_[call["result"] ? call["result"].bits : call.ranges.front().base] = step;
  } else if (call.has(Word::kHost) && call.effect() == Effect::kNone) {
    openers_[call.input(0).bits] = step;
  } else if (contains(call.name(), "HostUnregister")) {
    openers_.erase(call.input(0).bits);
  }
}

void Origins::apply(const StepPointer& step) {
  const model::Operation& call = step->call;
  // A program whose build failed is not one that was never built.
  if (call.succeeded() || (call.failed() && call.role() == Role::kBuilds)) configure(step);
  if (!call.succeeded()) return;
  follow_host_memory(step);
  if (call.effect() == Effect::kRetains || call.effect() == Effect::kReleases)
    count_reference(step);
  // Platforms and devices are for the reproducer's user to choose.
  if (call.has(Word::kProbes) && call.role() == Role::kAsks) return;
  const std::vector<api::Parameter>& parameters = step->function->declaration.parameters;
  for (size_t position = 0; position <= parameters.size(); ++position) {
    if (position < parameters.size() && parameters[position].direction != api::Direction::kOut)
      continue;
    for (const uint64_t handle : call.output(position).handles()) make(step, position, handle);
  }
  if (const Origin* original = call.has(Word::kClones) ? subject_of(*step) : nullptr)
    handles_[key_of(nullptr, call.subject().number())].settings = original->settings;
}

}  // namespace gputrace::repro
