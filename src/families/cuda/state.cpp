#include "model/cuda_work.h"

#include <algorithm>
#include <array>

#include "model/cuda_state.h"
#include "read/process.h"

namespace gputrace::model {
namespace {

using read::Call;
using read::Value;
using Effect = read::Signature::Effect;
using Role = read::Signature::Role;

// This bounds the viewer's memory. What is forgotten only makes a finding less sure.
constexpr size_t kMostEntries = 50'000;
constexpr int kCaptureWrongThread = 908;

template <class Map>
Map& with_room(Map& map) {
  if (map.size() >= kMostEntries) map.clear();
  return map;
}

uint64_t kernel_handle(const Call& call) {
  const Value kernel = call.at(call.signature->kernel_parameter);
  return kernel.is_integer() ? kernel.number() : kernel.item(0).number();
}

// The numbers are those of CUfunction_attribute and cudaFuncAttribute.
void set_attribute(CudaKernel& kernel, uint64_t attribute, const Value& value) {
  if (value.kind != Value::Kind::kNumber) return;
  if (attribute == 0 && value.bits != 0) kernel.max_threads_per_block = value.bits;
  if (attribute == 1) kernel.static_shared_bytes = value.bits;
  if (attribute == 4 && value.bits != 0) kernel.registers_per_thread = value.bits;
  if (attribute == 8) kernel.max_dynamic_shared_bytes = value.bits;
}

bool makes_or_ends_unsized_object(const read::Signature& signature) {
  if ((signature.effect != Effect::kCreates && signature.effect != Effect::kReleases) ||
      signature.name == "cuDevicePrimaryCtxRetain")
    return false;
  constexpr std::array<std::string_view, 5> kTypes = {"cudnnHandle_t", "cublasHandle_t",
                                                      "cudaArray_t", "CUarray", "CUcontext"};
  return std::ranges::count(kTypes, signature.type_name(static_cast<size_t>(signature.subject))) !=
         0;
}

// Stands for a convolution's algorithm and what its descriptors hold, in whatever order they come.
uint64_t problem_of(const Call& call, const Objects& objects) {
  uint64_t sum = call["algo"].number();
  for (const std::string_view name : {"xDesc", "wDesc", "yDesc", "convDesc", "dxDesc", "dwDesc",
                                      "dyDesc", "gradDesc", "aDesc", "cDesc"}) {
    const Object* descriptor = objects.named_by(call, name);
    if (descriptor == nullptr || !descriptor->described) continue;
    read::ValueReader contents(descriptor->described->entry, &call.process->texts());
    contents.next();  // The stack.
    contents.next();  // The descriptor's own handle.
    sum += std::hash<std::string_view>()(contents.rest());
  }
  return sum;
}

}  // namespace

enum class CudaWork::Step : uint8_t {
  kNone,
  kClearError,
  kConfigure,
  kBeginCapture,
  kEndCapture,
  kUntrackedMemory,
  kCountUnsized,
  kRecordEvent,
  kSetting,
  kWorkspaceAnswer,
  kFindKernel,
  kAliasKernel,
  kKernelAttributes,
  kKernelAttribute,
};

CudaWork::Step CudaWork::step_of(const read::Signature& signature) {
  const std::string& name = signature.name;
  if (name == "cudnnSetConvolutionGroupCount" || name == "cublasLtMatmulDescSetAttribute" ||
      name == "cublasLtMatrixLayoutSetAttribute")
    return Step::kSetting;
  if (signature.api == "cudnn" && name.ends_with("WorkspaceSize")) return Step::kWorkspaceAnswer;
  if (makes_or_ends_unsized_object(signature)) return Step::kCountUnsized;
  const std::string_view verb = cuda_verb(signature);
  if (verb.starts_with("StreamBeginCapture")) return Step::kBeginCapture;
  if (verb.starts_with("EventRecord") || verb == "GraphAddEventRecordNode")
    return Step::kRecordEvent;
  for (const auto& [known, step] : {std::pair{"GetLastError", Step::kClearError},
                                    {"ConfigureCall", Step::kConfigure},
                                    {"StreamEndCapture", Step::kEndCapture},
                                    {"ModuleGetFunction", Step::kFindKernel},
                                    {"KernelGetFunction", Step::kAliasKernel},
                                    {"FuncGetAttributes", Step::kKernelAttributes},
                                    {"FuncGetAttribute", Step::kKernelAttribute},
                                    {"FuncSetAttribute", Step::kKernelAttribute},
                                    {"KernelGetAttribute", Step::kKernelAttribute},
                                    {"KernelSetAttribute", Step::kKernelAttribute}}) {
    if (verb == known) return step;
  }
  for (const api::Parameter& parameter : signature.declaration.parameters) {
    if (parameter.type == "devptr" && parameter.direction == api::Direction::kOut &&
        signature.size_parameter < 0 && !name.ends_with("llocPitch"))
      return Step::kUntrackedMemory;
  }
  return Step::kNone;
}

CudaWork::CudaWork(const read::Process& process) {
  for (const read::Signature& signature : process.signatures())
    steps_.push_back(step_of(signature));
}

void CudaWork::follow_last_error(const Call& call) {
  if (call.signature->api != "cudart") return;
  if (steps_[call.signature->index] == Step::kClearError) {
    last_errors_.erase(call.thread);
  } else if (call.failed()) {
    if (call.name() != "cudaPeekAtLastError" && call.status_name() != "cudaErrorNotReady")
      last_errors_[call.thread] = {call, {}};
  } else if (const auto pending = last_errors_.find(call.thread);
             pending != last_errors_.end() &&
             (call.signature->role == Role::kLaunches || call.signature->role == Role::kCopies ||
              call.signature->effect == Effect::kCreates)) {
    pending->second.later_work = call;
  }
}

void CudaWork::count_unsized(const Call& call) {
  const read::Signature& signature = *call.signature;
  if (call.depth != 0) return;
  UnsizedObjects& objects =
      unsized_objects_[signature.type_name(static_cast<size_t>(signature.subject))];
  if (signature.effect == Effect::kCreates) {
    objects = {objects.count + 1, call};
  } else if (objects.count > 0) {
    --objects.count;
  }
}

void CudaWork::learn_kernel(Step step, const Call& call) {
  CudaKernel& kernel = with_room(kernels_)[kernel_handle(call)];
  if (step == Step::kFindKernel) {
    if (kernel.module != call["hmod"].number()) kernel = {};
    kernel.module = call["hmod"].number();
    kernel.found_ns = call.start_ns;
  } else if (step == Step::kAliasKernel) {
    const Value source = call.at(1);
    const auto known =
        kernels_.find(source.is_integer() ? source.number() : source.item(0).number());
    if (known != kernels_.end()) kernel = known->second;
  } else if (step == Step::kKernelAttributes) {
    for (const auto& [attribute, field] : {std::pair{0U, "maxThreadsPerBlock"},
                                           {1U, "sharedSizeBytes"},
                                           {4U, "numRegs"},
                                           {8U, "maxDynamicSharedSizeBytes"}})
      set_attribute(kernel, attribute, field_of(call, 0, field));
  } else {
    const uint64_t attribute = (call["attr"] ? call["attr"] : call["attrib"]).number();
    for (const std::string_view value : {"pi", "value", "val"})
      set_attribute(kernel, attribute, call[value]);
  }
}

void CudaWork::apply(const Call& call, const Objects& objects) {
  if (call.failed() || !last_errors_.empty()) follow_last_error(call);
  const Step step = steps_[call.signature->index];
  if (step == Step::kNone) return;
  // A capture that went wrong is over all the same, unless the wrong thread tried to end it.
  if (step == Step::kEndCapture && call.status != kCaptureWrongThread)
    captures_.erase(call.at(0).number());
  if (!call.succeeded()) return;
  if (step == Step::kBeginCapture) {
    with_room(captures_).try_emplace(call.at(0).number(), call);
  } else if (step == Step::kConfigure) {
    configurations_[call.thread] = call;
  } else if (step == Step::kUntrackedMemory) {
    has_untracked_memory_ = true;
  } else if (step == Step::kCountUnsized) {
    count_unsized(call);
  } else if (step == Step::kRecordEvent) {
    with_room(recorded_ns_)[(call["event"] ? call["event"] : call.at(0)).number()] = call.start_ns;
  } else if (step == Step::kSetting) {
    with_room(settings_)[{call.at(0).number(), call.name(), call["attr"].number()}] = call;
  } else if (step == Step::kWorkspaceAnswer) {
    with_room(workspace_answers_)[{call.name(), problem_of(call, objects)}] = call;
    last_workspace_answers_[call.name()] = call;
  } else if (step >= Step::kFindKernel) {
    learn_kernel(step, call);
  }
}

CudaKernel CudaWork::kernel(const Call& call) const {
  const auto found = kernels_.find(kernel_handle(call));
  return found == kernels_.end() ? CudaKernel{} : found->second;
}

const Call* CudaWork::configuration(uint32_t thread) const {
  const auto found = configurations_.find(thread);
  return found == configurations_.end() ? nullptr : &found->second;
}

const LastError* CudaWork::last_error(uint32_t thread) const {
  const auto found = last_errors_.find(thread);
  return found == last_errors_.end() ? nullptr : &found->second;
}

bool CudaWork::was_recorded(const Object& event) const {
  const auto found = recorded_ns_.find(event.handle);
  return found != recorded_ns_.end() && found->second > event.created.start_ns;
}

const Call* CudaWork::last_workspace_answer(std::string_view function) const {
  const auto found = last_workspace_answers_.find(function);
  return found == last_workspace_answers_.end() ? nullptr : &found->second;
}

const Call* CudaWork::setting(const Object& object, std::string_view function,
                              uint64_t attribute) const {
  const auto found = settings_.find({object.handle, function, attribute});
  // An older one was for another object that had the same handle.
  return found == settings_.end() || found->second.start_ns < object.created.start_ns
             ? nullptr
             : &found->second;
}

const Call* CudaWork::workspace_answer(std::string_view function, const Call& call,
                                       const Objects& objects) const {
  const auto found = workspace_answers_.find({function, problem_of(call, objects)});
  return found == workspace_answers_.end() ? nullptr : &found->second;
}

}  // namespace gputrace::model
