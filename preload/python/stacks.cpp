#include "preload/python/stacks.h"

#include "generated/tables.h"
#include "preload/python/frames.h"
#include "preload/python/line_table.h"
#include "preload/python/uncaught.h"
#include "preload/settings.h"
#include "record/calls/call.h"
#include "record/id_table.h"
#include "record/store/stack_table.h"
#include "record/store/trace.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

// A stack's id in the low bits, and the rest of its fingerprint above them.
constexpr uint64_t kIdMask = (uint64_t{1} << 20U) - 1;
constinit std::array<std::atomic<uint64_t>, 8192> recent_stacks{};

constinit bool takes_launches = false;
constinit bool takes_copies = false;

// It is left empty if the trace has no room for its names.
void read_stack(const Objects& objects, PythonStack& stack) {
  const Layout& layout = objects.layout;
  Text buffer;
  const auto intern = [&](uintptr_t field) {
    return intern_text(objects.text(objects.at(field), buffer));
  };
  stack.depth = 0;
  size_t left = stack.all.size();
  for (FrameCursor frame(objects); frame && left > 0; frame.step(), --left) {
    const uintptr_t code = frame.code();
    if (!objects.is_code(code)) break;
    const uint32_t line = line_at(
        layout.minor, objects.bytes(objects.at(code + layout.code_line_table)),
        objects.at<int32_t>(code + layout.code_first_line), frame.instruction_offset_bytes());
    // Such as the stub that waits for __init__ to return; a traceback leaves it out too.
    if (line == 0) {
      if (stack.depth > 0 && frame.is_entry()) stack.all[stack.depth - 1].is_entry = true;
      continue;
    }
    const PythonFrame& added = stack.all[stack.depth++] = {
        intern(code + layout.code_file), intern(code + layout.code_name), line, frame.is_entry()};
    if (added.file == 0 || added.function == 0) {
      stack.depth = 0;
      return;
    }
  }
}

// A notebook's cells, and whatever else is compiled on the fly, reuse one another's addresses. So
// the end of the file's name and the start of the line table are hashed with them.
uint64_t fingerprint_code(const Objects& objects, uintptr_t code) {
  const Layout& layout = objects.layout;
  if (!objects.readable(code, layout.code_line_table + kWord)) return 0;
  const auto file = load<uintptr_t>(code + layout.code_file);
  const auto lines = load<uintptr_t>(code + layout.code_line_table);
  const uintptr_t name_end =
      file + layout.ascii_characters + objects.at(file + layout.object_length());
  uint64_t hash = mix(code + (uint64_t{load<uint32_t>(code + layout.code_first_line)} << 40U),
                      load<uintptr_t>(code + layout.code_name));
  hash = mix(hash, objects.at<uint64_t>(name_end - sizeof(uint64_t)));
  const size_t size = std::min<size_t>(objects.at(lines + layout.object_length()), 32);
  const uintptr_t table = lines + layout.bytes_data();
  // The last word may reach back into the object's header, but never past its end.
  if (!objects.readable(table - sizeof(uint64_t), size + sizeof(uint64_t))) return hash;
  for (size_t at = 0; at + sizeof(uint64_t) < size; at += sizeof(uint64_t))
    hash = mix(hash, load<uint64_t>(table + at));
  return mix(hash, load<uint64_t>(table + size - sizeof(uint64_t)));
}

[[gnu::noinline]] uint32_t store_stack(const Objects& objects, uint32_t native, Need need) {
  PythonStack stack;
  read_stack(objects, stack);
  return stack.depth == 0 ? native : join_stacks(native, stack, need);
}

// Finding lines and names takes far longer than seeing that nothing has changed.
uint32_t cached_stack(const Objects& objects, uint32_t native) {
  uint64_t hash = mix(trace_epoch(), uint64_t{native} << 32U);
  size_t left = kMostPythonFrames;
  for (FrameCursor frame(objects); frame && left > 0; frame.step(), --left)
    hash = mix(hash + frame.instruction(), fingerprint_code(objects, frame.code()));
  std::atomic<uint64_t>& slot = recent_stacks[hash % recent_stacks.size()];
  const uint64_t known = slot.load(std::memory_order_relaxed);
  if ((known ^ hash) <= kIdMask && known != 0) return static_cast<uint32_t>(known & kIdMask);
  const uint32_t id = store_stack(objects, native, Need::kBulky);
  slot.store((hash & ~kIdMask) | id, std::memory_order_relaxed);
  return id;
}

bool needs_python_stack(const FunctionInfo& function) {
  return (function.effect == Effect::kCreates && !function.transient_subject) || function.builds ||
         function.waits || function.hook == Hook::kCudaAddNode ||
         function.hook == Hook::kCudaGraphLaunch || function.hook == Hook::kNcclCollective ||
         function.hook == Hook::kNcclSend || function.hook == Hook::kNcclReceive ||
         (function.copies && takes_copies) ||
         (function.launches && (takes_launches || captures != 0));
}

uint32_t with_python_frames(uint32_t native, const FunctionInfo& function) {
  if (!needs_python_stack(function)) return native;
  const Layout* layout = known_layout();
  if (layout == nullptr || native == StackRecorder::kNotInDictionary) return native;
  const Objects objects(*layout, Objects::Pages::kCheckOnce);
  if (function.effect == Effect::kCreates) forget_exception();
  return cached_stack(objects, native);
}

// It is read back from the entry, so that calls which succeed need not keep it.
uint32_t stack_at_entry(const Call& call) {
  constexpr int kPosition = 3;
  const Bytes entry = entry_of(call);
  if (entry.empty()) return StackRecorder::kNotInDictionary;
  const auto length_at = [](const uint8_t* value) {
    return *value < format::kUnsigned ? 0U : *value - unsigned{format::kUnsigned};
  };
  const uint8_t* value = entry.data();
  for (int skipped = 0; skipped < kPosition; ++skipped) value += 1 + length_at(value);
  if (length_at(value) > sizeof(uint32_t)) return StackRecorder::kNotInDictionary;
  if (length_at(value) == 0) return *value;
  uint32_t id = 0;
  std::memcpy(&id, value + 1, length_at(value));
  return id;
}

}  // namespace

void offer_stacks() {
  // A core dump singles one launch out, as a wait does.
  takes_launches = sync_setting() || variable("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1";
  takes_copies = deep_setting();
  add_python_frames = with_python_frames;
}

void note_failure(Call& call, format::Encoder& notes) {
  const Layout* layout = call.depth == 0 ? known_layout() : nullptr;
  const uint32_t at_entry =
      layout == nullptr ? StackRecorder::kNotInDictionary : stack_at_entry(call);
  if (at_entry == StackRecorder::kNotInDictionary) return;
  const Objects objects(*layout, Objects::Pages::kCheckOnce);
  // A failure may be blamed, so it is read afresh; but polls fail millions of times.
  const uint32_t whole = call.function->only_asks ? cached_stack(objects, at_entry)
                                                  : store_stack(objects, at_entry, Need::kUseful);
  if (whole == at_entry) return;
  notes.pair(format::kWholeStackNote, whole);
  call.site_hash = mix(call.site_hash, whole);
}

void read_stack_safely(PythonStack& stack) {
  stack.depth = 0;
  if (const Layout* layout = known_layout())
    read_stack(Objects(*layout, Objects::Pages::kCheckEveryTime), stack);
}

}  // namespace gputrace::preload::python
