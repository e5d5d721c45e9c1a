#include "preload/facts/load_facts.h"
#include "preload/hooks/cuda.h"
#include "preload/loader/bindings.h"
#include "record/calls/kernel_names.h"

namespace gputrace::preload::cuda {
namespace {

using namespace record;

constexpr Word kPerThreadStreamFlag = 2;

// These hooks run after a success, which shows that the library could use the pointers.
uintptr_t output_of(const Call& call, size_t index) {
  return call.arguments[index] == 0
             ? 0
             : load<uintptr_t>(static_cast<uintptr_t>(call.arguments[index]));
}

// The driver's own rule: the newest ABI that the caller's version has heard of, in its per-thread
// form if that is asked for and exists.
bool is_better(const ProcInfo& candidate, const ProcInfo* best) {
  return best == nullptr || std::pair(candidate.per_thread, candidate.since) >
                                std::pair(best->per_thread, best->since);
}

const FunctionInfo* function_for(const Module* driver, std::string_view name, Word version,
                                 Word flags, uintptr_t address) {
  const ProcInfo* by_rule = nullptr;
  const FunctionInfo* by_address = nullptr;
  Word newest_known = 0;
  const auto is_exported_there = [&](const FunctionInfo& function) {
    return driver != nullptr &&
           driver->image().find_function(symbol_of(function)).address == address;
  };
  for (const ProcInfo& proc : std::span(kProcs, kProcCount)) {
    newest_known = std::max<Word>(newest_known, proc.since);
    if (name != std::string_view(kTableText + proc.name_offset, proc.name_length)) continue;
    if (is_exported_there(kFunctions[proc.function])) by_address = &kFunctions[proc.function];
    const bool allowed =
        proc.since <= version && (!proc.per_thread || (flags & kPerThreadStreamFlag) != 0);
    if (allowed && is_better(proc, by_rule)) by_rule = &proc;
  }
  // An exported address is proof of the ABI. Without it, a version newer than our tables may mean
  // an ABI that we have never seen.
  if (by_rule != nullptr && is_exported_there(kFunctions[by_rule->function]))
    return &kFunctions[by_rule->function];
  if (by_address != nullptr) return by_address;
  return by_rule != nullptr && version / 10 <= newest_known / 10 ? &kFunctions[by_rule->function]
                                                                 : nullptr;
}

}  // namespace

void register_kernel(const Call& call) {
  name_kernel(static_cast<uintptr_t>(call.arguments[1]), as_pointer<char>(call.arguments[3]));
}

void alias_kernel_handle(const Call& call) {
  alias_kernel(output_of(call, 0), static_cast<uintptr_t>(call.arguments[1]));
}

void name_kernel_handle(const Call& call) {
  if (trace_epoch() != 0 && call.arguments[2] != 0)
    name_kernel_now(output_of(call, 0), as_pointer<char>(call.arguments[2]));
}

void note_new_node(const Call& call, format::Encoder& notes) {
  // The runtime's parameters are laid out as the driver's, as far as they are read.
  struct Node {
    enum : int32_t { kKernel = 0, kGraph = 4, kConditional = 13 } type;
    std::array<int32_t, 3> reserved;
    uintptr_t subject;
    std::array<uint32_t, 7> geometry;
    std::array<uintptr_t, 2> arguments;
    uintptr_t library_kernel;  // Only where the subject is null.
  };
  const auto node =
      load<Node>(static_cast<uintptr_t>(call.arguments[call.function->parameter_count - 1]));
  if (node.type == Node::kConditional) return;
  if (node.type == Node::kGraph) return notes.pair("child_graph", node.subject);
  notes.text("kernel");
  if (node.type != Node::kKernel) return notes.marker(format::kNull);
  MemoryGuard guard(live_stack(*call.log), call.log->known_pages);
  encode_kernel(notes, node.subject != 0 ? node.subject : node.library_kernel, guard);
}

void wrap_proc_address(const Call& call) {
  const uintptr_t address = output_of(call, 1);
  if (address == 0 || is_thunk(address) || call.arguments[0] == 0) return;
  const std::string_view name = as_pointer<char>(call.arguments[0]);
  with_modules([&](Modules modules) {
    const FunctionInfo* function = function_for(module_at(modules, address), name,
                                                call.arguments[2], call.arguments[3], address);
    if (function == nullptr) return note_unwrapped(name);
    *reinterpret_cast<uintptr_t*>(static_cast<uintptr_t>(call.arguments[1])) =
        wrap(modules, {function, 0}, address);
  });
}

}  // namespace gputrace::preload::cuda
