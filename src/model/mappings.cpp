// Memory that is made by one call and given an address by another. It stays until it is both
// released and unmapped, so its bytes are counted for a mapping while there is one.
#include "model/objects.h"

namespace gputrace::model {

void Objects::set_counted(Object& object, bool is_counted) {
  count_bytes(object, false);
  object.is_counted_elsewhere = !is_counted;
  count_bytes(object, true);
}

void Objects::back(Object& mapping, const Operation& operation) {
  const api::Operand& handle = operation.clause(Word::kBackedBy).first();
  Object* memory = lookup({handle.type, operation.number_of(handle)});
  if (memory == nullptr) return;
  mapping.owner.device = memory->owner.device;
  mapping.described = std::make_shared<read::Call>(memory->created);
  // It is on the host, another process's, or mapped already.
  mapping.is_counted_elsewhere = memory->held_bytes() == 0;
  has_aliases_ = has_aliases_ || memory->is_counted_elsewhere;
  set_counted(*memory, false);
}

void Objects::unmap(Object& mapping, const read::Call& call) {
  const bool was_counted = mapping.held_bytes() != 0;
  const std::shared_ptr<const read::Call> made = mapping.described;
  const api::Operand& handle = mapping.created.clause(Word::kBackedBy).first();
  const Key key{handle.type, mapping.created.number_of(handle)};
  retire(mapping, call);
  if (!was_counted || !made) return;
  for (auto other = memory_.begin(); has_aliases_ && other != memory_.end(); ++other) {
    Object& alias = other->second;
    if (!alias.released && alias.described && alias.described->is(*made))
      return set_counted(alias, true);
  }
  if (Object* memory = lookup(key); memory != nullptr && memory->created.is(*made))
    set_counted(*memory, true);
}

void Objects::affect_mappings(const Operation& operation, const api::Clause& clause) {
  const uint64_t start = operation.number_of(clause.first());
  const uint64_t size_bytes = operation.number_of(clause[Word::kBytes]);
  // Unmapping may erase entries, so each is looked up afresh.
  for (auto entry = memory_.lower_bound(start);
       entry != memory_.end() && entry->first - start < size_bytes;) {
    const uint64_t address = entry->first;
    if (Object& mapping = entry->second; mapping.is_mapping() && !mapping.released) {
      // A location is a kind and a number.
      for (const read::Value& grant : operation.value_of(clause[Word::kLocation]).items())
        mapping.settings[grant.item(0).item(0).number() << 32U | grant.item(0).item(1).number()] =
            operation;
      if (clause.word == Word::kReleases) unmap(mapping, operation);
    }
    entry = memory_.upper_bound(address);
  }
}

uint64_t Objects::end_of(const Object& memory) const {
  uint64_t end = memory.handle + memory.size_bytes;
  for (auto next = memory_.find(end);
       memory.is_mapping() && next != memory_.end() && next->first == end &&
       next->second.is_mapping() && !next->second.released;
       ++next)
    end += next->second.size_bytes;
  return end;
}

}  // namespace gputrace::model
