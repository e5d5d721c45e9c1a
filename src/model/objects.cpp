#include "model/objects.h"

#include <algorithm>

namespace gputrace::model {
namespace {

using read::Call;

// These bound the viewer's memory.
constexpr size_t kMostObjects = 3'000'000;
constexpr size_t kMostReleased = 20'000;
constexpr uint64_t kMostSettings = 1024;

}  // namespace

read::Value Object::facts() const {
  for (const read::Value& note : created.notes().all("kernel")) {
    if (note["handle"].number() == handle) return note;
  }
  return {};
}

Object* Objects::lookup(const Key& key) {
  if (key.first == nullptr) {
    const auto found = memory_.find(key.second);
    return found == memory_.end() ? nullptr : &found->second;
  }
  const auto found = handles_.find(key);
  return found == handles_.end() ? nullptr : &found->second;
}

const Object* Objects::find(const api::Type* type, uint64_t handle) const {
  return const_cast<Objects*>(this)->lookup({type, handle});
}

const Object* Objects::find(std::string_view type, uint64_t handle) const {
  return find(api::built_in_catalog().type(type), handle);
}

const Object* Objects::named_by(const Call& call, int position) const {
  return position < 0 ? nullptr
                      : find(call.signature->types[static_cast<size_t>(position)],
                             call.at(position).number());
}

const Object* Objects::program_of(const Call& call) const {
  if (!has_programs_) return nullptr;
  const Object* kernel = call.signature->effect == Effect::kCreates && !call.signature->is_work()
                             ? nullptr
                             : named_by(call, call.signature->kernel_parameter);
  const Call& user = kernel == nullptr ? call : kernel->created;
  const Object* first = named_by(user, 0);
  // A later one only has the same handle.
  return first != nullptr && api::is(first->type, Word::kProgram) &&
                 first->created.start_ns <= user.start_ns
             ? first
             : nullptr;
}

std::string_view Objects::kernel_symbol(const Call& call) const {
  const int position = call.signature->kernel_parameter;
  const read::Value kernel = call.has(Word::kRuns) ? call.value_of(call.clause(Word::kRuns).first())
                             : call.has(Word::kAddsTo) ? call.notes()["kernel"]
                                                       : call.at(position);
  if (const read::Value known = kernel.item(1)) return known.text();
  if (call.has(Word::kNames)) return call.value_of(call.clause(Word::kNames).first()).text();
  const Object* object = kernel.is_integer() ? named_by(call, position) : nullptr;
  // A later one only has the same handle.
  if (object != nullptr && object->created.start_ns <= call.start_ns) return object->name;
  return kernel.is_integer() ? call.notes()["kernel_name"].text() : std::string_view();
}

const Object* Objects::memory_before(uint64_t address) const {
  const auto later = memory_.upper_bound(address);
  return later == memory_.begin() ? nullptr : &std::prev(later)->second;
}

const Object* Objects::memory_after(uint64_t address) const {
  const auto later = memory_.upper_bound(address);
  return later == memory_.end() ? nullptr : &later->second;
}

const Object* Objects::memory_at(uint64_t address) const {
  const Object* object = memory_before(address);
  return object != nullptr && address - object->handle < std::max<uint64_t>(object->size_bytes, 1)
             ? object
             : nullptr;
}

const Object* Objects::holder_of(const Range& range) const {
  return range.is_at_pointer() ? memory_at(range.base) : find(range.memory->type, range.base);
}

uint64_t Objects::held_bytes(api::Family family, int device) const {
  const auto found = held_bytes_.find({family, device});
  return found == held_bytes_.end() ? 0 : found->second;
}

void Objects::count_bytes(const Object& object, bool is_held) {
  const uint64_t change = is_held ? object.held_bytes() : -object.held_bytes();
  if (change == 0) return;
  held_bytes_[{object.created.signature->family, std::max(object.owner.device, 0)}] += change;
  total_held_bytes_ += change;
}

std::vector<const Object*> Objects::live(const std::function<bool(const Object&)>& fits) const {
  std::vector<const Object*> found;
  const auto add = [&](const Object& object) {
    if (!object.released && fits(object)) found.push_back(&object);
  };
  for (const auto& [address, object] : memory_) add(object);
  for (const auto& [key, object] : handles_) add(object);
  std::ranges::sort(found, {}, [](const Object* object) { return object->created.start_ns; });
  return found;
}

void Objects::release_all_in(uint64_t context, const Call& call) {
  for (const Object* each :
       live([&](const Object& object) { return object.owner.context == context; })) {
    Object& object = *const_cast<Object*>(each);
    object.went_with_its_context = true;
    retire(object, call);
  }
}

void Objects::apply(const Operation& operation) {
  if (!operation.succeeded()) return;
  if (operation.has(Word::kMaps) && !operation.ranges.empty()) {
    const Range& range = operation.ranges.front();
    if (Object* buffer = lookup({range.memory->type, range.base}))
      buffer->host_address = operation["result"].bits - range.offset_bytes;
  }
  if (operation.has(Word::kGrants))
    return affect_mappings(operation, operation.clause(Word::kGrants));
  if ((operation.effect() == Effect::kNone && !operation.has(Word::kBinds) &&
       !operation.has(Word::kSignals)))
    return;
  for (const api::Clause& clause : operation.signature->meaning.clauses()) {
    using enum Word;
    if (const Word word = clause.word; word != kCreates && word != kRetains && word != kReleases &&
                                       word != kDescribes && word != kSets && word != kBinds &&
                                       word != kSignals)
      continue;
    if (clause.word == kReleases && clause[kBytes]) return affect_mappings(operation, clause);
    const read::Value subject = operation.value_of(clause.first());
    affect(operation, clause, {clause.first().type, subject.number()});
    if (subject.kind != read::Value::Kind::kList) continue;
    for (const read::Value& item : subject.items())
      affect(operation, clause, {clause.first().type, item.number()});
  }
}

void Objects::affect(const Operation& operation, const api::Clause& clause, const Key& key) {
  if (key.second == 0) return;
  if (clause.word == Word::kCreates) return create(operation, key);
  Object* object = lookup(key);
  if (object == nullptr) return;
  switch (clause.word) {
    case Word::kDescribes:
      object->described = std::make_shared<Call>(operation);
      object->kernels.reset();
      break;
    case Word::kSets:
      if (const uint64_t index = operation.number_of(clause[Word::kIndex]); index < kMostSettings)
        object->settings[index] = operation;
      break;
    case Word::kBinds:
    case Word::kSignals:
      object->bound_queue = operation.number_of(operation.signature->meaning.queue());
      object->bound_ns = operation.start_ns;
      break;
    case Word::kRetains:
      // Another object can keep one alive after the program's last release, and hand it out again.
      if (object->references++ == 0) {
        object->released.reset();
        count_bytes(*object, true);
      }
      break;
    default:
      if (object->references == 0) return;
      // A pool's blocks come and go by the million, and would push out all that is remembered.
      if (object->is_in_pool()) return void(handles_.erase(key));
      if (--object->references == 0) retire(*object, operation);
  }
}

void Objects::create(const Operation& operation, const Key& key) {
  const Object* existing = lookup(key);
  // The driver's allocation inside the runtime's makes nothing new.
  if (existing != nullptr && !existing->released && operation.depth > 0) return;
  if (existing == nullptr && handles_.size() + memory_.size() >= kMostObjects) {
    was_full_ = true;
    return;
  }
  if (existing != nullptr) count_bytes(*existing, false);
  Object object{key.second,
                key.first,
                operation,
                operation.owner,
                operation.size_bytes,
                operation.element_bytes,
                operation.part_of};
  if (object.owner.context != 0 &&
      (key.first == nullptr ? operation.has(Word::kPooled) : !api::is(key.first, Word::kInContext)))
    object.owner.context = 0;
  if (!operation.signature->is_work() && api::is(key.first, Word::kKernel)) {
    object.name = operation.kernel.empty() ? object.facts()["name"].text() : operation.kernel;
    if (const Object* original =
            named_by(operation, operation.clause(Word::kClones).first().position()))
      object.settings = original->settings;
  }
  object.host_address = operation.host_address;
  object.is_read_only = operation.is_read_only;
  object.is_counted_elsewhere = object.is_in_pool();
  if (object.is_mapping()) back(object, operation);
  has_programs_ = has_programs_ || api::is(key.first, Word::kProgram);
  count_bytes(object, true);
  if (key.first != nullptr) {
    handles_.insert_or_assign(key, std::move(object));
    return;
  }
  // Whatever was freed in this range is gone for good.
  if (const Object* covering = memory_at(key.second); covering != nullptr && covering->released)
    memory_.erase(covering->handle);
  for (auto inside = memory_.upper_bound(key.second);
       inside != memory_.end() && inside->first - key.second < object.size_bytes &&
       inside->second.released;) {
    inside = memory_.erase(inside);
  }
  memory_.insert_or_assign(key.second, std::move(object));
}

void Objects::retire(Object& object, const Call& call) {
  count_bytes(object, false);
  object.released = std::make_shared<Call>(call);
  object.references = 0;
  released_.emplace_back(object.type, object.handle);
  if (released_.size() <= kMostReleased) return;
  const Key oldest = released_.front();
  released_.pop_front();
  const Object* forgotten = lookup(oldest);
  if (forgotten == nullptr || !forgotten->released || forgotten == &object) return;
  forgot_released_ = forgot_released_ || !api::is(oldest.first, Word::kTransient);
  if (oldest.first == nullptr) {
    memory_.erase(oldest.second);
  } else {
    handles_.erase(oldest);
  }
}

}  // namespace gputrace::model
