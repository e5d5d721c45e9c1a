#include "families/cuda/state.h"

#include "families/cuda/arrays.h"
#include "generated/constants.h"
#include "model/memory.h"

namespace gputrace::cuda {
namespace {

using model::Operation;
using model::Queue;
using read::Call;
using read::Value;
using namespace vendor;

// This bounds the viewer's memory. What is forgotten only makes a finding less sure.
constexpr size_t kMostEntries = 500'000;
constexpr uint64_t kLegacyStream = 1;
constexpr uint64_t kPerThreadStream = 2;

template <class Map>
Map& with_room(Map& map, bool& has_forgotten) {
  if (map.size() < kMostEntries) return map;
  has_forgotten = true;
  map.clear();
  return map;
}

template <class Map>
const Map::mapped_type* entry_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

void set_attribute(Kernel& kernel, uint64_t attribute, const Value& value) {
  if (value.kind != Value::Kind::kNumber) return;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK && value.bits != 0)
    kernel.max_threads_per_block = value.bits;
  if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) kernel.static_shared_bytes = value.bits;
  if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS && value.bits != 0)
    kernel.registers_per_thread = value.bits;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    kernel.max_dynamic_shared_bytes = value.bits;
}

// Stands for a convolution's algorithm and what its descriptors hold, in whatever order they come.
uint64_t problem_of(const Call& call, const model::Objects& objects) {
  uint64_t sum = call["algo"].number() + 1;
  for (const api::Key name : api::Keys{"xDesc", "wDesc", "yDesc", "convDesc", "dxDesc", "dwDesc",
                                       "dyDesc", "gradDesc", "aDesc", "cDesc"}) {
    const model::Object* descriptor = objects.named_by(call, name);
    if (descriptor == nullptr || !descriptor->described) continue;
    read::ValueReader contents(descriptor->described->entry, &call.process->texts());
    contents.next();  // The stack.
    contents.next();  // The descriptor's own handle.
    sum += std::hash<std::string_view>()(contents.rest());
  }
  return sum;
}

// Most memory is on the thread's device, but some calls say where.
void lower_location(Operation& call) {
  if (call.has(Word::kInPool))
    call.owner.device =
        static_cast<int>(call.number_of(call.clause(Word::kDevice).first()) & 0xffU);
  const Value location = call.value_of(call.clause(Word::kCreates)[Word::kLocation]);
  const uint64_t type = location.item(0).number();
  if (type == CU_MEM_LOCATION_TYPE_DEVICE)
    call.owner.device = static_cast<int>(location.item(1).number() & 0xffffU);
  if (type >= CU_MEM_LOCATION_TYPE_HOST && type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
    call.size_bytes = 0;
}

const model::FamilyState::Registration kRegistration(
    State::kFamily, [](const read::Process& process) -> std::unique_ptr<model::FamilyState> {
      return std::make_unique<State>(process);
    });

}  // namespace

State::State(const read::Process& process)
    : contexts(process),
      devices(process),
      history(process),
      launches_block(process.variable("CUDA_LAUNCH_BLOCKING") == "1"),
      waits_after_launches(launches_block || process.fact("settings")["sync"].number() != 0),
      shares_events_(std::ranges::any_of(process.signatures(), [](const read::Signature& each) {
        return each.name.ends_with("EventHandle");
      })) {}

void State::lower_queue(Operation& call, const model::Objects& objects) const {
  Queue& queue = *call.queue;
  // Work in a context that was never seen to be made could be in any.
  if (call.owner.device >= 0) queue.context = call.owner.context;
  if (queue.handle == kPerThreadStream || (queue.handle == 0 && call.has(Word::kPerThread))) {
    queue = {kFamily, queue.context, Queue::own_to(call.thread), Queue::Kind::kBlocking};
  } else if (queue.handle <= kLegacyStream) {
    queue = {kFamily, queue.context, 0, Queue::Kind::kLegacy};
  } else if (static const api::Type* const kStream = api::built_in_catalog().type("CUstream");
             const model::Object* stream = objects.find(kStream, queue.handle)) {
    queue.context = stream->owner.device >= 0 ? stream->owner.context : 0;
    const bool is_apart = ((stream->created["flags"].number() | stream->created["Flags"].number()) &
                           CU_STREAM_NON_BLOCKING) != 0;
    if (!is_apart) queue.kind = Queue::Kind::kBlocking;
  } else {
    queue.is_known = false;
  }
  // Which default stream it follows, or is, depends on its context.
  if (queue.context == 0 && queue.kind != Queue::Kind::kInOrder) queue.is_known = false;
}

void State::lower(Operation& call, const model::Objects& objects) const {
  using Completes = Operation::Completes;
  call.owner = contexts.owner_of(call);
  if (const uint64_t named = call.number_of(call.clause(Word::kDrains).first()))
    call.owner.context = contexts.id_of(named);
  if (call.effect() == model::Effect::kCreates) {
    lower_location(call);
    if (const auto array = ArrayShape::of(call)) call.size_bytes = array->size_bytes();
  }
  if (call.queue) lower_queue(call, objects);
  if (call.role() == model::Role::kLaunches && call.late_status == 0) {
    // gputrace's own wait is for the whole context.
    if (call.completes != Completes::kNothing) call.completes = Completes::kContext;
    if (call.completes == Completes::kNothing && launches_block)
      call.completes = Completes::kWhatItFollows;
    call.is_made_to_block = launches_block;
  }
  if (call.signature->is_ordered) lower_revelation(call, objects);
  if (!call.failed()) return;
  if (call.status_is({"cudaErrorStreamCaptureWrongThread"})) call.queue.reset();
  if (const int64_t hidden = call.notes()["context_error"].signed_number())
    call.fault = api::built_in_catalog().type("CUresult")->enumerator(hidden);
}

void State::follow_last_error(const Operation& call) {
  if (call.has(Word::kLastError)) {
    if (call.clause(Word::kLastError).first().text == "clears") last_errors_.erase(call.thread);
  } else if (call.failed()) {
    if (!call.status_has({Word::kPending})) last_errors_[call.thread] = {call, {}};
  } else if (const auto pending = last_errors_.find(call.thread);
             pending != last_errors_.end() &&
             (call.signature->is_work() || call.effect() == model::Effect::kCreates)) {
    pending->second.later_work = call;
  }
}

void State::learn_kernel(const Operation& call) {
  Kernel& kernel = with_room(
      kernels_, has_forgotten_)[model::kernel_handle(call.at(call.signature->kernel_parameter))];
  const api::Clause& tells = call.clause(Word::kTells);
  if (call.has(Word::kNames)) {
    if (kernel.module != call["hmod"].number()) kernel = {};
    kernel.module = call["hmod"].number();
    kernel.found_ns = call.start_ns;
  } else if (call.has(Word::kClones)) {
    const uint64_t source = model::kernel_handle(call.value_of(call.clause(Word::kClones).first()));
    if (const Kernel* known = entry_in(kernels_, source)) kernel = *known;
  } else if (tells[Word::kProperties]) {
    for (const auto& [attribute, field] :
         {std::pair{CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, "maxThreadsPerBlock"},
          {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "sharedSizeBytes"},
          {CU_FUNC_ATTRIBUTE_NUM_REGS, "numRegs"},
          {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "maxDynamicSharedSizeBytes"}})
      set_attribute(kernel, attribute, property_of(call, field));
  } else {
    set_attribute(kernel, call.number_of(tells[Word::kAttribute]),
                  call.value_of(tells[Word::kValue]));
  }
}

void State::apply(const Operation& call, model::Objects& objects) {
  if ((call.failed() || !last_errors_.empty()) &&
      api::is(call.signature->library, Word::kKeepsLastError))
    follow_last_error(call);
  if (!call.succeeded()) return;
  if (call.signature->kernel_parameter < 0) {
    devices.apply(call, objects);
  } else if (call.has(Word::kNames) || call.has(Word::kClones) || call.has(Word::kTells)) {
    learn_kernel(call);
  }
  if (call.has(Word::kConfigures)) configurations_[call.thread] = call;
  if (call.has(Word::kWorkspace)) {
    with_room(workspace_answers_, has_forgotten_)[{call.name(), problem_of(call, objects)}] = call;
    workspace_answers_[{call.name(), 0}] = call;
  }
  const uint64_t ended = contexts.apply(call);
  if (ended != 0) objects.release_all_in(ended, call);
  history.apply(call, ended);
}

Kernel State::kernel(const Operation& call) const {
  const Kernel* known = entry_in(kernels_, call.kernel_handle);
  return known == nullptr ? Kernel{} : *known;
}

const Call* State::configuration(uint32_t thread) const {
  return entry_in(configurations_, thread);
}

const LastError* State::last_error(uint32_t thread) const { return entry_in(last_errors_, thread); }

const Call* State::workspace_answer(std::string_view function, const Call* call,
                                    const model::Objects& objects) const {
  return entry_in(workspace_answers_, {function, call == nullptr ? 0 : problem_of(*call, objects)});
}

}  // namespace gputrace::cuda
