#include "record/store/stack_table.h"

#include "record/id_table.h"
#include "record/store/dictionary.h"
#include "record/store/module_facts.h"

namespace gputrace::record {
namespace {

constexpr size_t kCapacity = size_t{128} * 1024;

struct StackTable {
  uint32_t last_id = 0;
  IdTable<kCapacity> ids;
  // For a stack with Python frames, the id of its native frames alone.
  std::array<std::atomic<uint32_t>, kCapacity> native_ids{};
};

constinit StackTable table;

// `fill` appends what follows the id.
uint32_t add_stack(uint64_t hash, Need need, FillRecord fill) {
  const TraceLock lock;
  if (!lock) return StackRecorder::kNotInDictionary;
  // Ids must be left for failures, and for native stacks.
  if (table.ids.full(lock) || (need == Need::kBulky && table.last_id > kCapacity / 2)) {
    note_limit(format::Limit::kStacks);
    return StackRecorder::kNotInDictionary;
  }
  // Another thread may have been first.
  if (const uint32_t known = table.ids.find(hash)) return known;
  const bool stored =
      add_to_dictionary(lock, format::Tag::kStack, need, [&](format::Encoder& values) {
        table.native_ids[table.last_id + 1] = 0;
        values.number(table.last_id + 1);
        fill(values);
      });
  if (!stored) return StackRecorder::kNotInDictionary;
  table.ids.add(lock, hash, ++table.last_id);
  return table.last_id;
}

// Like a native frame it is two values: null in place of the module, then a list.
void encode_python(format::Encoder& values, std::span<const PythonFrame> frames) {
  for (const PythonFrame& frame : frames) {
    values.marker(format::kNull);
    values.marked(format::kList, 4);
    values.marked(format::kTextId, frame.file);
    values.marked(format::kTextId, frame.function);
    values.number(frame.line);
    values.number(frame.is_entry ? 1 : 0);
  }
}

}  // namespace

void LocatedStack::locate(const Stack& stack) {
  depth_ = 0;
  with_modules([&](Modules modules) {
    record_modules(modules);
    for (const uintptr_t address : stack.frames()) {
      const Module* module = module_at(modules, address - 1);
      if (module == nullptr) {
        frames_[depth_++] = {0, address};
      } else if (!module->is_tracer()) {
        frames_[depth_++] = {module->id, address - module->bias};
        if (examine_module_in_stack != nullptr) examine_module_in_stack(*module);
      }
    }
  });
}

void LocatedStack::encode(format::Encoder& values, std::span<const PythonFrame> python) const {
  values.marked(format::kList, 2 * (depth_ + python.size()));
  for (const Frame& frame : std::span(frames_.data(), depth_)) {
    values.number(frame.module);
    values.number(frame.offset);
  }
  encode_python(values, python);
}

void StackRecorder::reset(AddressRange own_stack) {
  own_stack_ = own_stack;
  forget_walks();
}

// After an unload the same addresses may be other code.
void StackRecorder::forget_walks() {
  unloads_ = unload_count.load(std::memory_order_relaxed);
  cache_.clear();
}

uint32_t StackRecorder::walk(const Registers& caller) {
  walk_stack(caller, own_stack_, stack_, trail_);
  last_hash_ = mix(1, unloads_);
  for (const uintptr_t address : stack_.frames()) last_hash_ = mix(last_hash_, address);

  uint32_t id = table.ids.find(last_hash_);
  if (id == kNotInDictionary) {
    located_.locate(stack_);
    id = add_stack(last_hash_, Need::kUseful,
                   [&](format::Encoder& values) { located_.encode(values); });
  }
  if (id != kNotInDictionary && trail_.is_complete()) cache_.add(caller, trail_.words(), id);
  return id;
}

bool StackRecorder::skips(const Registers& caller, uintptr_t earlier_pc,
                          uintptr_t earlier_sp) const {
  if (caller.sp >= earlier_sp) return false;
  for (const TrailWord& word :
       last_walk_ != nullptr ? cache_.trail_of(*last_walk_) : trail_.words()) {
    if (trail_.is_frame_pointer(word)) continue;
    if (word.address >= earlier_sp) return true;
    if (code_address(word.value) == earlier_pc) break;
  }
  return false;
}

uint32_t join_stacks(uint32_t id, const PythonStack& python, Need need) {
  if (id == StackRecorder::kNotInDictionary || id >= kCapacity) return id;
  const uint32_t native = table.native_ids[id] != 0 ? table.native_ids[id].load() : id;
  uint64_t hash = mix(2, uint64_t{native} << 32U);
  for (const PythonFrame& frame : python.frames())
    hash = mix(mix(hash, uint64_t{frame.file} << 32U | frame.function), frame.line);
  if (const uint32_t known = table.ids.find(hash)) return known;
  const uint32_t joined = add_stack(hash, need, [&](format::Encoder& values) {
    table.native_ids[table.last_id + 1] = native;
    values.marked(format::kList, 2 * python.depth);
    encode_python(values, python.frames());
    values.number(native);
  });
  return joined == StackRecorder::kNotInDictionary ? id : joined;
}

void forget_stacks() { discard_memory(&table, sizeof table); }

}  // namespace gputrace::record
