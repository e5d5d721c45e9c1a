#include "model/cuda_contexts.h"

#include "read/process.h"

namespace gputrace::model {
namespace {

using read::Call;

// These bound the viewer's memory.
constexpr size_t kMostContexts = 4096;
constexpr size_t kDeepestStack = 256;

// No handle is this small.
uint64_t primary_id(int device) { return static_cast<uint64_t>(device) + 1; }

int device_in(const Call& call) {
  return static_cast<int>((call["dev"] ? call["dev"] : call["device"]).number() & 0xffffU);
}

}  // namespace

std::string_view cuda_verb(const read::Signature& signature) {
  const std::string_view prefix = signature.api == "cudart" ? "cuda" : "cu";
  const bool is_cuda = signature.api == "cudart" || signature.api == "cuda";
  return is_cuda && signature.name.starts_with(prefix)
             ? std::string_view(signature.name).substr(prefix.size())
             : std::string_view();
}

enum class CudaContexts::Step : uint8_t {
  kNone,
  kUseRuntime,
  kSetDevice,
  kResetCurrent,
  kCreate,
  kDestroy,
  kPush,
  kPop,
  kSet,
  kGet,
  kRetainPrimary,
  kReleasePrimary,
  kResetPrimary,
};

CudaContexts::Step CudaContexts::step_of(const read::Signature& signature) {
  const std::string_view verb = cuda_verb(signature);
  for (const auto& [name, step] : {std::pair{"SetDevice", Step::kSetDevice},
                                   {"DeviceReset", Step::kResetCurrent},
                                   {"ThreadExit", Step::kResetCurrent},
                                   {"CtxCreate", Step::kCreate},
                                   {"CtxDestroy", Step::kDestroy},
                                   {"CtxPushCurrent", Step::kPush},
                                   {"CtxPopCurrent", Step::kPop},
                                   {"CtxSetCurrent", Step::kSet},
                                   {"CtxGetCurrent", Step::kGet},
                                   {"DevicePrimaryCtxRetain", Step::kRetainPrimary},
                                   {"DevicePrimaryCtxRelease", Step::kReleasePrimary},
                                   {"DevicePrimaryCtxReset", Step::kResetPrimary}}) {
    if (verb == name) return step;
  }
  return signature.api == "cudart" && signature.role != read::Signature::Role::kAsks
             ? Step::kUseRuntime
             : Step::kNone;
}

CudaContexts::CudaContexts(const read::Process& process)
    : may_have_hidden_references_(process.lost_calls() != 0) {
  for (const read::Signature& signature : process.signatures()) {
    steps_.push_back(step_of(signature));
    // A runtime can hold the primary context through the driver's private tables.
    if (signature.api == "cudart" || signature.name == "cuGetExportTable")
      may_have_hidden_references_ = true;
  }
}

uint64_t CudaContexts::id_of(uint64_t handle) const {
  const auto primary = primary_ids_.find(handle);
  return primary == primary_ids_.end() ? handle : primary->second;
}

uint64_t CudaContexts::current(uint32_t thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() || found->second.stack.empty() ? 0 : found->second.stack.back();
}

const CudaContext* CudaContexts::find(uint64_t id) const {
  const auto found = contexts_.find(id);
  return found == contexts_.end() ? nullptr : &found->second;
}

const Call* CudaContexts::last_switch(uint32_t thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() || !found->second.last_switch ? nullptr
                                                               : &*found->second.last_switch;
}

Owner CudaContexts::owner_of(const Call& call) const {
  if (call.signature->is_opencl()) return {};
  const uint64_t id = current(call.thread);
  // Everything but the driver falls back on the first device.
  if (id == 0) return call.signature->api == "cuda" ? Owner{} : Owner{primary_id(0), 0};
  const CudaContext* context = find(id);
  return {id, context == nullptr ? -1 : context->device};
}

uint64_t CudaContexts::start_primary(int device, const Call& call) {
  CudaContext& context = contexts_[primary_id(device)];
  if (!context.created || context.ended) context = {device, true, context.references, call, {}};
  return primary_id(device);
}

void CudaContexts::switch_to(uint64_t id, const Call& call, bool replaces) {
  Thread& thread = threads_[call.thread];
  if (!thread.stack.empty() && (replaces || thread.stack.size() == kDeepestStack))
    thread.stack.pop_back();
  if (id != 0) thread.stack.push_back(id);
  if (call.depth == 0) thread.last_switch = call;
}

void CudaContexts::use_runtime(const Call& call) {
  std::vector<uint64_t>& stack = threads_[call.thread].stack;
  if (stack.empty()) stack.push_back(start_primary(0, call));
  const CudaContext* context = find(stack.back());
  if (context != nullptr && context->is_primary && context->ended)
    start_primary(context->device, call);
}

uint64_t CudaContexts::release_primary(const Call& call) {
  const auto found = contexts_.find(primary_id(device_in(call)));
  if (found == contexts_.end() || found->second.references == 0) return 0;
  return --found->second.references == 0 && !may_have_hidden_references_ ? end(found->first, call)
                                                                         : 0;
}

uint64_t CudaContexts::end(uint64_t id, const Call& call) {
  CudaContext& context = contexts_[id];
  if (context.ended) return 0;
  context.ended = call;
  return id;
}

uint64_t CudaContexts::apply(const Call& call) {
  const Step step = steps_[call.signature->index];
  if (step == Step::kNone || !call.succeeded()) return 0;
  if (step == Step::kUseRuntime) {
    use_runtime(call);
    return 0;
  }
  if (contexts_.size() >= kMostContexts) contexts_.erase(std::prev(contexts_.end()));
  const uint64_t handle = call.at(0).number();
  switch (step) {
    case Step::kSetDevice:
      switch_to(start_primary(device_in(call), call), call, true);
      break;
    case Step::kResetCurrent:
      use_runtime(call);
      return end(primary_id(std::max(owner_of(call).device, 0)), call);
    case Step::kCreate:
      primary_ids_.erase(handle);
      contexts_[handle] = {device_in(call), false, 1, call, {}};
      switch_to(handle, call, false);
      break;
    case Step::kDestroy:
      if (current(call.thread) == id_of(handle)) switch_to(0, call, true);
      return end(id_of(handle), call);
    case Step::kPush:
    case Step::kSet:
      switch_to(id_of(handle), call, step == Step::kSet);
      break;
    case Step::kPop:
      switch_to(0, call, true);
      break;
    case Step::kGet:
      if (handle != 0 && current(call.thread) == 0)
        threads_[call.thread].stack.push_back(id_of(handle));
      break;
    case Step::kRetainPrimary:
      ++contexts_[primary_ids_[handle] = start_primary(device_in(call), call)].references;
      break;
    case Step::kReleasePrimary:
      return release_primary(call);
    default:
      return end(primary_id(device_in(call)), call);
  }
  return 0;
}

}  // namespace gputrace::model
