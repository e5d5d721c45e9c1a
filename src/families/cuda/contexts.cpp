#include "families/cuda/contexts.h"

#include "read/process.h"

namespace gputrace::cuda {
namespace {

using model::Owner;
using read::Call;

// These bound the viewer's memory.
constexpr size_t kMostContexts = 4096;
constexpr size_t kDeepestStack = 256;

// No handle is this small.
uint64_t primary_id(int device) { return static_cast<uint64_t>(device) + 1; }

}  // namespace

std::optional<int> primary_device(uint64_t id) {
  constexpr int kMostDevices = 0xffff;
  return id <= primary_id(kMostDevices) ? std::optional(static_cast<int>(id) - 1) : std::nullopt;
}

bool is_runtime(const read::Signature& signature) { return signature.api == "cudart"; }
bool is_driver(const read::Signature& signature) { return signature.api == "cuda"; }

// A runtime can hold the primary context through the driver's private tables.
Contexts::Contexts(const read::Process& process)
    : may_have_hidden_references_(
          process.has_gaps() ||
          std::ranges::any_of(process.signatures(), [](const read::Signature& each) {
            return is_runtime(each) || each.name == "cuGetExportTable";
          })) {}

uint64_t Contexts::id_of(uint64_t handle) const {
  const auto primary = primary_ids_.find(handle);
  return primary == primary_ids_.end() ? handle : primary->second;
}

uint64_t Contexts::current(uint32_t thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() || found->second.stack.empty() ? 0 : found->second.stack.back();
}

const Context* Contexts::find(uint64_t id) const {
  const auto found = contexts_.find(id);
  return found == contexts_.end() ? nullptr : &found->second;
}

const Call* Contexts::last_switch(uint32_t thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() || !found->second.last_switch ? nullptr
                                                               : &*found->second.last_switch;
}

Owner Contexts::owner_of(const Call& call) const {
  const uint64_t id = current(call.thread);
  // Everything but the driver falls back on the first device.
  if (id == 0) return is_driver(*call.signature) ? Owner{} : Owner{primary_id(0), 0};
  const Context* context = find(id);
  return {id, context == nullptr ? -1 : context->device};
}

uint64_t Contexts::start_primary(int device, const Call& call) {
  Context& context = contexts_[primary_id(device)];
  if (!context.created || context.ended) context = {device, true, context.references, call, {}};
  return primary_id(device);
}

void Contexts::switch_to(uint64_t id, const Call& call, bool replaces) {
  Thread& thread = threads_[call.thread];
  if (!thread.stack.empty() && (replaces || thread.stack.size() == kDeepestStack))
    thread.stack.pop_back();
  if (id != 0) thread.stack.push_back(id);
  if (call.depth == 0) thread.last_switch = call;
}

void Contexts::use_runtime(const Call& call) {
  std::vector<uint64_t>& stack = threads_[call.thread].stack;
  if (stack.empty()) stack.push_back(start_primary(0, call));
  const Context* context = find(stack.back());
  if (context != nullptr && context->is_primary && context->ended)
    start_primary(context->device, call);
}

uint64_t Contexts::follow_primary(const model::Operation& call) {
  const uint64_t named = call.number_of(call.clause(Word::kDevice).first(),
                                        static_cast<uint64_t>(std::max(call.owner.device, 0)));
  const auto device = static_cast<int>(named & 0xffffU);
  if (call.has(Word::kResets)) {
    if (is_runtime(*call.signature)) use_runtime(call);
    return end(primary_id(device), call);
  }
  if (call.has(Word::kDrops)) {
    uint64_t& references = contexts_[primary_id(device)].references;
    if (references == 0) return 0;
    return --references == 0 && !may_have_hidden_references_ ? end(primary_id(device), call) : 0;
  }
  const uint64_t id = start_primary(device, call);
  if (call.has(Word::kSelects)) {
    switch_to(id, call, true);
  } else {
    ++contexts_[primary_ids_[call.subject().number()] = id].references;
  }
  return 0;
}

uint64_t Contexts::end(uint64_t id, const Call& call) {
  Context& context = contexts_[id];
  if (context.ended) return 0;
  context.ended = call;
  return id;
}

uint64_t Contexts::apply(const model::Operation& call) {
  if (contexts_.size() >= kMostContexts) {
    contexts_.erase(std::prev(contexts_.end()));
    has_forgotten_ = true;
  }
  if (call.has(Word::kPrimary)) return follow_primary(call);
  const auto handle_in = [&](Word word) { return call.number_of(call.clause(word).first()); };
  if (call.has(Word::kPushes)) {
    const uint64_t handle = handle_in(Word::kPushes);
    if (call.effect() == model::Effect::kCreates) {
      primary_ids_.erase(handle);
      contexts_[handle] = {
          static_cast<int>(handle_in(Word::kDevice) & 0xffffU), false, 1, call, {}};
    }
    switch_to(id_of(handle), call, false);
  } else if (call.has(Word::kSelects) || call.has(Word::kPops)) {
    switch_to(id_of(handle_in(Word::kSelects)), call, true);
  } else if (api::is(call.clause(Word::kReleases).first().type, Word::kContext)) {
    const uint64_t id = id_of(handle_in(Word::kReleases));
    if (current(call.thread) == id) switch_to(0, call, true);
    return end(id, call);
  } else if (const uint64_t told = call.number_of(call.clause(Word::kTells)[Word::kCurrent])) {
    // This is how a program learns the handle of the context that the runtime made.
    const Context* known = find(current(call.thread));
    if (known != nullptr && known->is_primary && find(id_of(told)) == nullptr)
      primary_ids_[told] = current(call.thread);
    if (current(call.thread) == 0) threads_[call.thread].stack.push_back(id_of(told));
  } else if (call.role() != model::Role::kAsks && is_runtime(*call.signature)) {
    use_runtime(call);
  }
  return 0;
}

}  // namespace gputrace::cuda
